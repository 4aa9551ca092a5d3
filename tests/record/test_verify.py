import getpass
import gzip
import json
import re
import shutil
import socket
import sys
import zipfile
from contextlib import chdir
from pathlib import Path

import bagit
import pytest

from kpibook.bundled import ROOT
from kpibook.config.settings import Settings
from kpibook.record import document
from kpibook.runner.redact import make_redactor, redact_log
from support.commands import shell
from support.cuts import cut_off_before
from support.forger import edit
from support.observatory import CAMERA, CTD, DATE, add_row, home
from support.quick import build
from support.reports import read, snapshot
from support.rules import reconcile

RELEASED = sorted((ROOT / "tests/data").glob("*.zip"))


@pytest.fixture
def packet(demo):
    return next(demo.glob(f"results/published/{DATE}/*/bagit.txt")).parent


@pytest.fixture
def bag(packet):
    return shutil.copytree(packet, Path("bag"))


def test_other_tools_take_the_packet_for_a_sound_bag(packet):
    bagit.Bag(str(packet)).validate()
    assert (packet / "bagit.txt").read_text().startswith("BagIt-Version: 1.0\n")
    shell(
        "sha256sum", "--strict", "-c", "tagmanifest-sha256.txt", "manifest-sha256.txt", cwd=packet
    )


def test_the_zip_holds_just_the_bag_in_under_half_the_space(packet):
    shell("python", "-m", "zipfile", "--extract", packet.with_suffix(".zip"), ".")
    assert snapshot(packet.name) == snapshot(packet)
    assert packet.with_suffix(".zip").stat().st_size < sum(map(len, snapshot(packet).values())) / 2


def test_the_packet_holds_its_own_inputs_and_audit_trail(packet):
    names = {path.as_posix() for path in snapshot(packet / "data")}
    assert names >= {
        *("report.json", "evidence.json", "settings.json", "versions.json", "index.html"),
        "baseline/listings.csv.gz",
        *(
            "capture/archive/files.csv.gz",
            "capture/archive/catalog.csv",
            "capture/zarr/flags.csv.gz",
        ),
        *("config/instrument_status.csv", "kpi_heatmap_science.png", "notebooks/evidence.ipynb"),
        "kpi_slide.png",
    }
    for link in re.findall(r'href="\./([^"]+)"', (packet / "data/index.html").read_text()):
        assert link in names


def test_nothing_of_this_machine_is_in_the_packet(packet, demo):
    paths = [
        str(demo),
        str(ROOT),
        sys.prefix,
        "127.0.0.1",
        f"{Path.home()}/",
        f"{getpass.getuser()}@",
    ]
    leak = re.compile(
        "|".join(
            [*map(re.escape, paths), rf"(?<![\w+/]){re.escape(socket.gethostname())}(?![\w+/])"]
        )
    )
    for path, data in snapshot(packet).items():
        text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode("latin-1")
        assert path.suffix in (".png", ".xlsx") or not leak.search(text), path


def test_a_librarys_message_is_cleared_of_paths_and_secrets(tmp_path):
    redact = make_redactor(Settings(archive_url="http://me:pw@lan/files/"))
    said = f"{tmp_path}/x: {sys.prefix}/lib/a.py http://me:pw@lan/files/A "
    said += "https://u:p@b.org/c?key=1 :root"
    assert redact(said) == "./x: <python>/lib/a.py <archive_url>A https://b.org/c :root"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_from_another_machine_is_cleared_of_homes_and_secrets(encoding):
    lines = {
        'File "/home/ann/kpis/a.py", file:///Users/ann/b': 'File "~/kpis/a.py", ~/b',
        r"C:\Users\Ann Lee\kpis": r"~\kpis",
        "/mnt/c/Users/ann/a /data/home/ann/b auth=('ann', 'pw')": "~/a ~/b auth=<hidden>",
        "https://ann:p@ss@example.org/home/a": "https://example.org/home/a",
        "GH_PAT=abc DB_PASSWORD: 'a b'": "GH_PAT=<hidden> DB_PASSWORD: <hidden>",
        "crawl --password abc": "crawl --password <hidden>",
        '{"aws_secret_access_key": "a/b"}': '{"aws_secret_access_key": <hidden>}',
        "Authorization: Bearer abc": "Authorization: Bearer <hidden>",
        f"pushing with ghp_{'a' * 36}": "pushing with <hidden>",
        "PHSENA108: 17 wks, sci~25% [5s]\r": "PHSENA108: 17 wks, sci~25% [5s]\r",
    }
    cleared = redact_log("\n".join(lines).encode(encoding), Settings())
    assert cleared.decode().split("\n") == list(lines.values())


@pytest.mark.parametrize(
    "sites", ["http://secret.example/a.csv", "file:///srv/secret/a.csv", "../secret/a.csv"]
)
def test_a_location_is_cleared_however_a_message_spells_it(sites):
    said = (
        "from secret.example (HTTP 500)"
        if sites[0] == "h"
        else f"The catalog {sites.removeprefix('file://')} is gone"
    )
    assert "secret" not in make_redactor(Settings(sites=sites))(said)


def test_the_packet_tells_where_its_receipts_were_read_and_not_where_the_next_would_be(
    scored, site
):
    site.configure(archive_url=Settings().archive_url)
    assert (
        json.loads((build() / "data/settings.json").read_text())["archive_url"] == "(not recorded)"
    )


def test_peoples_text_cannot_run_as_a_formula(site):
    site.archive.add(f"{home(CAMERA)}/2026/07/=cmd|' C calc'!A0", 1)
    add_row("instrument_status", f"{CTD},reduced,,,14 MiB,=1+1;@SUM(A1)")
    data = reconcile()
    assert read(data / "skipped_files.csv").name[0] == "'=cmd|' C calc'!A0"
    for table in data.glob("*.csv"):
        for cell in read(table).to_numpy().ravel():
            assert not re.search(r"(^|;)([=+@]|-\D)", cell), table


def test_a_folder_and_a_zip_verify_anywhere(packet, kpibook):
    shutil.copy(packet.with_suffix(".zip"), "renamed.zip")
    for given in (packet, "renamed.zip"):
        assert kpibook("verify", given).startswith(f"Verified: {DATE}, revision {packet.name}")


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.name)
def test_a_released_packet_still_verifies_and_restores(released, kpibook):
    """This also fails when results change and CALCULATION_VERSION does not."""
    assert kpibook("verify", released).startswith("Verified")
    kpibook("restore", released)
    assert "Typed in as 100%" in kpibook("explain", "HYDBBA901", DATE)


def test_the_current_calculation_has_a_released_packet_that_the_demo_reproduces(packet):
    """So a change to what a crawl or a scan counts needs a new calculation version too."""
    with zipfile.ZipFile(
        ROOT / f"tests/data/calculation-{document.CALCULATION_VERSION}.zip"
    ) as released:
        then = json.loads(
            released.read(
                next(name for name in released.namelist() if name.endswith("/data/report.json"))
            )
        )
    now = json.loads((packet / "data/report.json").read_bytes())
    # A new metric adds to these tables. The test above holds them to the older metrics' cells.
    of_all_metrics = {"cells.csv", "kpi.csv", "summary.csv", "drivers.csv"}
    for name in then["tables"].keys() - of_all_metrics:
        assert now["tables"][name] == then["tables"][name], name
    assert then["headline"].items() <= now["headline"].items()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda bag: edit(bag / "data/index.html", b"94.8", b"99.8"), "index.html does not match"),
        (lambda bag: (bag / "data/alerts.csv").unlink(), "alerts.csv is missing"),
        (lambda bag: (bag / "data/extra.csv").touch(), "extra.csv is not in the manifest"),
        (lambda bag: (bag / "data/link").symlink_to("kpi.csv"), "is a link"),
    ],
)
def test_damage_is_named(bag, kpibook, spoil, message):
    spoil(bag)
    assert message in kpibook("verify", bag, status=1)


def test_the_next_release_verifies_this_ones_packets_by_its_own_rules(packet, kpibook, monkeypatch):
    monkeypatch.setattr(document, "CALCULATION_VERSION", 99)
    monkeypatch.setattr("kpibook.record.replay.__version__", "99.0")
    assert "calculation version 4, so its weeks were scored again" in kpibook("verify", packet)


@pytest.mark.parametrize(
    "name", ["../escaped", "/escaped", "top/../../escaped", "top\\..\\escaped"]
)
def test_a_zip_that_leads_out_of_its_folder_is_refused(kpibook, name):
    with zipfile.ZipFile("bad.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "x")
    assert "leads out of its folder" in kpibook("verify", "bad.zip", status=1)


def test_a_zip_past_the_limit_is_refused_unopened(kpibook):
    with zipfile.ZipFile("big.zip", "w") as archive:
        archive.writestr("top/big", "x")
        archive.getinfo("top/big").file_size = 2**31 - 2
    assert "over the limit" in kpibook("verify", "big.zip", status=1)
    Path("cut.zip").write_bytes(Path("big.zip").read_bytes()[:40])
    assert "not a sound ZIP" in kpibook("verify", "cut.zip", status=1)


def test_a_restored_folder_builds_the_same_revision_with_no_source(packet, kpibook, run):
    with cut_off_before(f"again/results/{DATE}/kpi.csv"):
        kpibook("restore", packet.with_suffix(".zip"), "again", status=130)
    kpibook("restore", packet.with_suffix(".zip"), "again")
    assert Path("again/results", DATE, "kpi.xlsx").exists()
    with chdir("again"):
        assert f"revision {packet.name}" in run("compute_kpi")
    assert snapshot(Path("again/results/published", DATE, packet.name)) == snapshot(packet)
    shutil.rmtree("again/results/published")
    assert "is in the way" in kpibook("restore", packet, "again", status=1)
