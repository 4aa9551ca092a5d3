import gc
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import boto3
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from moto.server import ThreadedMotoServer

from kpibook.runner.startup import trim_overhead
from kpibook.sources import http
from kpibook.synthetic.archive import serve
from support import quick
from support.commands import shell
from support.observatory import Observatory
from support.servers import require
from support.team import SEPTEMBER, check_out, place_september

trim_overhead()
gc.set_threshold(50_000, 20, 100)  # Each full collection walks a thousand modules.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a folder of its own, short back-offs, and nothing of the user's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(http, "BACKOFF_SECONDS", 0.01)
    monkeypatch.setattr("os.fsync", lambda _: None)  # Only a power cut could tell, and it is slow.
    monkeypatch.setenv("KPIBOOK_LOCATIONS", "{}")
    quick.install(monkeypatch)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("KPIBOOK_TOKEN", "KPIBOOK_WEBHOOK_URL", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def rca():
    """The Regional Cabled Array's real files, which lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared/rca"
    return require(folder.is_dir() and folder, "../shared/rca")


@pytest.fixture
def site(tmp_path):
    """The small observatory, with the current folder as its working folder."""
    observatory = Observatory()
    with serve(observatory.archive, observatory.handler) as url:
        observatory.write(tmp_path, url)
        yield observatory


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    """Build a folder once for all of pytest's workers. Tests must only read it, or copy it."""
    base = tmp_path_factory.getbasetemp()
    root = base if worker_id == "master" else base.parent

    def once(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                (root / name).mkdir()
                make(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return once


@pytest.fixture(scope="session")
def demo(built_once):
    return built_once("demo", lambda folder: shell("kpibook", "demo", folder))


@pytest.fixture(scope="session")
def imported(built_once, rca):
    return built_once("imported", lambda folder: shell("kpibook", "import", rca, cwd=folder))


@pytest.fixture
def copy_here(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def s3():
    """A client of a real S3 protocol server."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    yield boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
    server.stop()


@pytest.fixture
def kpibook(monkeypatch, capsys):
    """Run a command in this process, with its jobs as in `support.quick`. Gives what it printed.

    With `status=None` any will do, and it gives that too.
    """
    from kpibook.cli.main import main

    def run(*arguments, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["kpibook", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        assert not quick.crashes, quick.crashes
        printed = "".join(capsys.readouterr())
        assert status in (None, stop.value.code or 0), printed
        return (stop.value.code, printed) if status is None else printed

    return run


@pytest.fixture
def workbook(rca):
    return shutil.copyfile(rca / "handoff/funder_workbook.xlsx", "funder.xlsx")


@pytest.fixture
def june(built_once, rca, kpibook, copy_here):
    """The report of June alone, with its third quarter built."""

    def make(folder):
        with chdir(folder):
            kpibook("import", check_out(rca, "2026-06-29"))
            quick.build("fy-2026-q3")

    copy_here(built_once("june", make))


@pytest.fixture
def september(built_once, rca, kpibook, copy_here):
    """The config of September, imported, and that month's report and quarter built with it."""

    def make(folder):
        with chdir(folder):
            kpibook("import", check_out(rca, "2026-08-03", config="september/config"))
            place_september(rca)
            quick.build(SEPTEMBER)
            quick.build("fy-2026-q4")

    copy_here(built_once("september", make))
