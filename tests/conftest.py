import io
import shutil
import sys
from contextlib import chdir
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from kpibook.extras.demo.archive import serve
from kpibook.record.manifest import Manifest
from kpibook.runner import warm
from kpibook.sources import http
from support import commands, earlier_tool, quick, team
from support.commands import shell
from support.observatory import DATE, Observatory
from support.sampling import IS_LONG
from support.servers import require
from support.steps import draw, mark_failed

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
SCRIPTS = entry_points(group="console_scripts")


def pytest_addoption(parser):
    parser.addoption("--commands-from", type=Path, help="run the commands of this environment")


def pytest_configure(config):
    if prefix := config.getoption("--commands-from"):
        commands.BIN = prefix.resolve() / "bin"
    else:
        warm.start()  # For all workers, so that their commands need not import the libraries again.


def pytest_collection_modifyitems(config, items):
    if not (IS_LONG or config.getoption("--commands-from")):
        slow = "long", "whole_array"
        items[:] = [item for item in items if not any(map(item.get_closest_marker, slow))]
    # The year takes over a minute in one process. Started last, it would leave a core idle.
    items.sort(key=lambda item: item.path.name != "test_year.py")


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


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    """Build a folder once for all of pytest's workers. Tests must only read it, or copy it.

    `make` runs in that folder.
    """
    base = tmp_path_factory.getbasetemp()
    root = base if worker_id == "master" else base.parent

    def once(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                (root / name).mkdir()
                with chdir(root / name):
                    make(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return once


@pytest.fixture
def copy_here(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def site(built_once, copy_here, tmp_path):
    """The small observatory, with the current folder as its working folder."""
    observatory = Observatory()
    copy_here(built_once("site", observatory.write))
    with serve(observatory.archive, observatory.handler) as url:
        observatory.connect(tmp_path, url)
        yield observatory


@pytest.fixture
def shared(built_once):
    """Give it some functions, for a folder of the small observatory in which they were called.

    They are called once for all tests, on a sound archive.
    """

    def build(*steps):
        if not steps:
            return built_once("site", Observatory().write)
        before = build(*steps[:-1])

        def make(folder):
            shutil.copytree(before, folder, dirs_exist_ok=True)
            observatory = Observatory()
            with serve(observatory.archive, observatory.handler) as url:
                observatory.connect(folder, url)
                steps[-1]()

        return built_once("-".join(step.__name__ for step in steps), make)

    return build


@pytest.fixture
def share(site, shared, copy_here):
    """Give it those functions, and the folder of `site` is as if this test had called them."""

    def take(*steps):
        own = Path("config/config.yaml").read_bytes()  # It has the address of this test's server.
        copy_here(shared(*steps))
        Path("config/config.yaml").write_bytes(own)

    return take


@pytest.fixture
def scored(share):
    """`site` has its captures and scores for `DATE`, and nothing sealed."""
    share(quick.score)


@pytest.fixture
def drawn(share):
    """`site` has all of its report for `DATE`, and nothing sealed."""
    share(quick.score, draw)


@pytest.fixture
def sealed(share):
    """`site` has sealed its report of `DATE`. Gives the packet's folder."""
    share(quick.build)
    return quick.find_packet(DATE)


@pytest.fixture
def revised(share):
    """`site` has sealed two revisions of that report. Gives their packets' folders."""
    share(quick.build, mark_failed)
    listed = Manifest.read(published := Path("results/published")).periods[DATE].revisions
    return [published / DATE / revision.revision for revision in listed]


@pytest.fixture(scope="session")
def demo(built_once):
    return built_once("demo", lambda folder: shell("kpibook", "demo", folder, KPIBOOK_WARM=None))


@pytest.fixture(scope="session")
def s3():
    """A client of a real S3 protocol server."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    yield boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
    server.stop()


@pytest.fixture
def run(monkeypatch, capsys):
    """Run an installed command in this process, with its jobs as in `support.quick`.

    Gives what it printed. With `status=None` any will do, and it gives that too.
    """

    def run(command, *arguments, status=0, stdin=""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", [command, *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as stop:
            SCRIPTS[command].load()()
        assert not quick.crashes, quick.crashes
        printed = "".join(capsys.readouterr())
        assert status in (None, stop.value.code or 0), printed
        return (stop.value.code, printed) if status is None else printed

    return run


@pytest.fixture
def kpibook(run):
    return partial(run, "kpibook")


@pytest.fixture
def snakemake(run):
    return partial(run, "snakemake", "--cores", "all")


@pytest.fixture
def would_run(snakemake):
    return lambda *arguments: commands.list_planned(snakemake("--dry-run", *arguments))


# The synthetic checkout of `support.earlier_tool`, and what kpibook makes of it.


@pytest.fixture
def workbook():
    return earlier_tool.write_workbook("funder.xlsx")


@pytest.fixture
def june(built_once, kpibook, copy_here):
    """The report of June alone, with its third quarter built."""

    def make(_):
        kpibook("import", earlier_tool.check_out(earlier_tool.JUNE))
        quick.build("fy-2026-q3")

    copy_here(built_once("june", make))


@pytest.fixture
def summer(built_once, kpibook, copy_here):
    """Its four reports, imported."""
    reports = list(earlier_tool.WEEKS)[:4]
    copy_here(built_once("summer", lambda _: kpibook("import", earlier_tool.check_out(*reports))))


@pytest.fixture
def september(built_once, kpibook, copy_here):
    """The report of August, and that of September from placed tables, with their quarter built."""

    def make(_):
        kpibook("import", earlier_tool.check_out(earlier_tool.AUGUST))
        earlier_tool.write_weekly_tables(Path("results", team.SEPTEMBER), team.SEPTEMBER)
        Path("config/config.yaml").write_text("may_read: []\n")
        quick.build(team.SEPTEMBER)
        quick.build("fy-2026-q4")

    copy_here(built_once("september", make))


# The same from the team's real files.


@pytest.fixture
def real_workbook(rca):
    return shutil.copyfile(rca / "handoff/funder_workbook.xlsx", "funder.xlsx")


@pytest.fixture(scope="session")
def imported(built_once, rca):
    return built_once("imported", lambda _: shell("kpibook", "import", rca))


@pytest.fixture
def real_september(built_once, rca, kpibook, copy_here):
    """The config of September, imported, and that month's report and quarter built with it."""

    def make(_):
        kpibook("import", team.check_out(rca, "2026-08-03", config="september/config"))
        team.place_september(rca)
        quick.build(team.SEPTEMBER)
        quick.build("fy-2026-q4")

    copy_here(built_once("real_september", make))


@pytest.fixture
def real_year(built_once, rca, kpibook, copy_here):
    """The real reports, September with the real notes, and the last two quarters."""

    def make(_):
        reports = "2026-06-29", "2026-07-20", "2026-08-03"
        kpibook("import", team.check_out(rca, *reports, config="september/config"))
        team.place_september(rca)
        team.copy(rca / "annotations-2026", "zarr/annotations")
        Path("config/config.yaml").write_text("may_read: [annotations]\nzarr_url: zarr\n")
        for name in (team.SEPTEMBER, "fy-2026-q3", "fy-2026-q4"):
            quick.build(name)

    copy_here(built_once("real_year", make))
