"""A Prefect 2 flow that clones the working folder and runs `kpibook update --push` in it.

kpibook cannot be installed beside Prefect, so the flow calls its command and imports none of it.
"""

import os
import re
import subprocess
from tempfile import TemporaryDirectory

from prefect import flow, get_run_logger
from prefect.blocks.system import Secret

# git gets the token from the environment, so it is in no URL, command line or git config.
HELPER = '!f() { echo username=x-access-token; echo "password=$GH_PAT"; }; f'
GIT = ["git", "-c", "credential.helper=", "-c", f"credential.helper={HELPER}"]


@flow(name="kpibook-update")
def update(repository: str, secrets: dict[str, str] | None = None, date: str | None = None) -> None:
    """`secrets` maps environment variables to the Secret blocks that hold their values."""
    if re.match(r"https?://[^/]*@", repository):
        raise ValueError("Take the login out of `repository`, and give the token as GH_PAT.")
    variables = {name: value for name, value in os.environ.items() if "PREFECT_" not in name}
    variables |= {name: Secret.load(block).get().strip() for name, block in (secrets or {}).items()}
    variables |= {"GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}
    with TemporaryDirectory() as folder:
        run([*GIT, "clone", "--quiet", "--depth", "1", "--", repository, "."], folder, variables)
        run(["kpibook", "update", "--push", *(["--date", date] if date else [])], folder, variables)


def run(command: list[str], folder: str, variables: dict[str, str]) -> None:
    """Forward each line that a command prints to Prefect's log, and fail if the command does."""
    line, token = "", variables.get("GH_PAT")
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        for printed in process.stdout:
            line = printed.decode(errors="replace").rstrip()
            line = line.replace(token, "<hidden>") if token else line
            get_run_logger().info(line)
    if process.returncode:
        raise RuntimeError(f"{command[0]} ended with status {process.returncode}: {line}")
