"""The flow and prefect.yaml that `init` writes, on a real Prefect 2 server: `make test-prefect`."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from kpibook.bundled import ROOT
from support.commands import BIN
from support.observatory import CAMERA, CTD, DATE, home
from support.remote import TOKEN, find_token, git, serve_repository, start_repository

PREFECT = ROOT / ".venv/prefect/bin"


@pytest.fixture
def prefect(tmp_path_factory):
    """Gives a call that runs a program of Prefect's environment, and a client of its server."""
    folder = tmp_path_factory.mktemp("prefect")
    (folder / "kpibook").symlink_to(BIN / "kpibook")  # As in the image, it alone is on the path.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    variables = {
        "PATH": f"{PREFECT}:{folder}:/usr/bin:/bin",
        "HOME": str(folder),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_UI_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }

    def call(*command):
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        assert TOKEN not in done.stdout + done.stderr

    start = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", port]
    server = subprocess.Popen(start, env=variables, start_new_session=True)
    try:
        with httpx.Client(base_url=variables["PREFECT_API_URL"], timeout=60) as api:
            for _ in range(300):
                assert server.poll() is None
                try:
                    api.get("/health")
                    break
                except httpx.ConnectError:
                    time.sleep(1)
            yield call, api
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def test_a_failed_day_is_kept_and_shown_and_the_next_makes_up_for_it(
    site, kpibook, prefect, tmp_path, tmp_path_factory
):
    (call, api), bare = prefect, tmp_path_factory.mktemp("bare")
    kpibook("init")
    start_repository(bare)

    def run_flow(day):
        deployment = api.get("/deployments/name/kpibook-update/daily").json()
        assert deployment["schedules"][0]["schedule"]["cron"] == "0 12 * * *"
        body = {"parameters": {"date": day}, "state": {"type": "SCHEDULED"}}
        run = api.post(f"/deployments/{deployment['id']}/create_flow_run", json=body).json()
        call("prefect", "worker", "start", "--pool", "pool", "--type", "process", "--run-once")
        only = {"logs": {"flow_run_id": {"any_": [run["id"]]}}}
        log = "\n".join(row["message"] for row in api.post("/logs/filter", json=only).json())
        run = api.get(f"/flow_runs/{run['id']}").json()
        assert TOKEN not in f"{deployment}{run}{log}"
        print(log)
        return run["state_type"], log

    with serve_repository(bare) as url:
        text = Path("prefect.yaml").read_text().replace("/opt/prefect", str(tmp_path))
        text = text.replace("HTTPS_URL_OF_THIS_REPOSITORY", url)
        Path("prefect.yaml").write_text(text.replace("YOUR_ECS_WORK_POOL", "pool"))
        # `prefect work-pool create` would have the server fetch a list from the internet.
        api.post("/work_pools/", json={"name": "pool", "type": "process"}).raise_for_status()
        block = f"Secret(value={TOKEN!r}).save('gh-pat')"
        call("python", "-c", f"from prefect.blocks.system import Secret; {block}")
        call("prefect", "--no-prompt", "deploy", "--name", "daily")

        site.faults |= {f"{home(refdes)}/": 403 for refdes in (CTD, CAMERA)}
        state, log = run_flow(DATE)
        assert state == "FAILED", log
        assert f"The update of {DATE} failed at: the report of {DATE}" in log
        assert f"results/{DATE}/capture/" in git("ls-tree", "-r", "main", cwd=bare)

        site.faults.clear()
        state, log = run_flow("2026-08-04")
        assert state == "COMPLETED", log
        assert f"Report of {DATE}" in log
        assert f"results/published/{DATE}/" in git("ls-tree", "-r", "main", cwd=bare)

        pushed = git("rev-parse", "main", cwd=bare)
        state, log = run_flow("2026-08-05")
        assert (state, git("rev-parse", "main", cwd=bare)) == ("COMPLETED", pushed), log
        assert "No report or period was due." in log
    git("clone", bare, last := tmp_path_factory.mktemp("last"))
    assert not find_token(last)
