"""A bare repository on loopback that, like GitHub, answers only to a token."""

import base64
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.commands import shell

TOKEN = "made-up-token-5d41402abc4b2a76"


def git(*arguments, cwd=None):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return shell("git", *author, *arguments, cwd=cwd).strip()


def start_repository(bare):
    """Commit the current folder, and push it to a new bare repository."""
    git("init", "--bare", "--initial-branch", "main", bare)
    git("init", "--initial-branch", "main")
    git("add", "--all")
    git("commit", "-m", "Start")
    git("remote", "add", "origin", bare)
    git("push", "--set-upstream", "origin", "main")


def find_token(*folders):
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if TOKEN.encode() in path.read_bytes()]


@contextmanager
def serve_repository(bare):
    """Gives the repository's URL."""
    login = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()

    class Backend(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Basic {login}":
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            variables = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(bare),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REMOTE_USER": "token",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            answer = subprocess.check_output(
                ["git", "http-backend"], env=variables, input=self.read_body()
            )
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        def do_POST(self):
            self.do_GET()

        def read_body(self):
            if not self.headers["Transfer-Encoding"]:
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            chunks = []
            while size := int(self.rfile.readline(), 16):
                chunks.append(self.rfile.read(size + 2)[:-2])
            self.rfile.readline()
            return b"".join(chunks)

    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
