"""The notebooks as a person runs them: through the real papermill, or cell by cell."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import nbformat
import pytest

from kpibook.bundled import NOTEBOOKS
from kpibook.errors import UserError
from kpibook.record.report import Report
from kpibook.runner.compute import choose_example
from kpibook.runner.evidence import require_replays
from kpibook.runner.stage import Stage
from kpibook.sources import ARCHIVE
from support import quick
from support.commands import environment
from support.observatory import CTD, DATE, add_row
from support.reports import read, snapshot

REPORT = Path("results", DATE)


def run_by_hand(notebook, *parameters, cwd="."):
    """Gives the scratch folder that it says it wrote to, and the executed notebook's text."""
    Path("by hand").mkdir(exist_ok=True)
    executed, temporary = Path("by hand/executed.ipynb").resolve(), str(Path("by hand").resolve())
    done = subprocess.run(
        ["papermill", Path(notebook).resolve(), executed, *map(str, parameters)],
        cwd=cwd,
        env=environment(TMPDIR=temporary),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    text = executed.read_text()
    return Path(re.search(r"writes only to (.*)\\n", text)[1]), text


def run_cells(notebook, **parameters):
    """The same with no kernel. Gives the scratch folder, and the message of any failure."""
    temporary = Path(tempfile.mkdtemp(dir=".")).resolve()
    _, failure = quick.run_cells(notebook, parameters, temporary)
    return next(temporary.iterdir()), failure


def everything():
    return snapshot(Path("results")) | snapshot(Path("config"))


def headline(folder):
    return round(float(read(folder / "summary.csv").reported[0]), 1)


@pytest.mark.parametrize(
    ("stage", "table"),
    [
        ("crawl_baseline", "baseline/original_expected.csv"),
        ("crawl_archive", "daily_delivery.csv"),
        ("score_qartod", "weekly_flags.csv"),
        ("compute_kpi", "cells.csv"),
        ("reconcile", "alerts.csv"),
        ("report", "index.html"),
    ],
)
def test_a_jobs_parameters_give_its_tables_from_anywhere_and_read_no_source(demo, stage, table):
    """The demo's archive has long been shut, so a read would fail."""
    executed, before = nbformat.read(demo / REPORT / f"notebooks/{stage}.ipynb", 4), snapshot(demo)
    (cell,) = [
        cell for cell in executed.cells if any("parameters" in tag for tag in cell.metadata.tags)
    ]
    given = executed.metadata.papermill.parameters
    assert f'report = "{DATE}"' in cell.source
    scratch, _ = run_cells(NOTEBOOKS / f"{stage}.ipynb", **given | {"workspace": str(demo)})
    assert (scratch / table).read_bytes() == (demo / REPORT / table).read_bytes()
    assert not (scratch / "capture").exists()
    assert snapshot(demo) == before


def test_a_trial_row_that_was_run_by_hand_is_never_sealed(demo, copy_here, snakemake):
    copy_here(demo)
    before, path = everything(), Path("config/instrument_overrides.csv")
    rows = path.read_bytes()
    add_row("instrument_overrides", "*-NUTNR*,,,100,100,,a trial")
    scratch, _ = run_cells(NOTEBOOKS / "compute_kpi.ipynb")
    assert headline(scratch) > headline(REPORT) == 94.8
    path.write_bytes(rows)
    assert "Nothing to be done" in snakemake()
    assert everything() == before


@pytest.mark.long
def test_another_start_gives_those_weeks_and_leaves_the_capture_whole(demo, copy_here):
    copy_here(demo)
    shutil.rmtree("synthetic")
    before, notebook = everything(), REPORT / "notebooks/score_qartod.ipynb"
    scratch, text = run_by_hand(
        notebook, "-p", "start", "2026-07-06", "-p", "refresh", True, cwd=notebook.parent
    )
    whole = read(REPORT / "weekly_science.csv")
    assert read(scratch / "weekly_science.csv").equals(
        whole[whole.week >= "2026-07-13"].reset_index(drop=True)
    )
    assert (whole.week.nunique(), everything()) == (13, before)
    assert f">{4 * 7 * 96:,}<" in text  # A record each quarter of an hour.
    assert f">{13 * 7 * 96:,}<" not in text


def test_a_placed_table_is_left_alone_whether_or_not_the_source_is_asked_for(site):
    REPORT.mkdir(parents=True)
    (REPORT / "weekly_science.csv").write_text(f"refDes,week,pct_science\n{CTD},{DATE},12.5\n")
    before, notebook = everything(), NOTEBOOKS / "score_qartod.ipynb"
    assert "set read_source = True" in run_cells(notebook)[1]
    scratch, _ = run_cells(notebook, read_source=True)
    assert read(scratch / "weekly_science.csv").pct_science.tolist() == ["100.0", "100.0", "90.0"]
    assert everything() == before


@pytest.mark.long
def test_a_notebook_in_a_packet_scores_that_packet_and_not_the_live_report(demo, copy_here):
    copy_here(demo)
    add_row("instrument_overrides", "*-NUTNR*,,,100,100,,since then")
    before, (data,) = everything(), Path("results/published").glob(f"{DATE}/*/data")
    scratch, _ = run_by_hand(data / "notebooks/compute_kpi.ipynb", cwd=data / "notebooks")
    assert (scratch / "report.json").read_bytes() == (data / "report.json").read_bytes()
    assert everything() == before


def test_the_worked_cells_go_from_their_receipts_to_their_percent(scored):
    _, text = run_by_hand(NOTEBOOKS / "compute_kpi.ipynb")
    tables = [
        re.findall(r"<td[^>]*>([^<]*)", "".join(output["data"].get("text/html", ())))
        for cell in json.loads(text)["cells"]
        for output in cell.get("outputs", ())
        if "data" in output
    ]
    # Six days of 1 MiB against 7 MiB, and 7 failures among 70 flags.
    both = [
        [CTD, "2026-07-27", metric, "6,291,456", "7,340,032", "85.714", "85.7"]
        for metric in ("technical", "retention")
    ]
    assert [*both[0], *both[1]] in tables
    assert any("2026-07-27 3 285.7 95.233 95 " in " ".join(words) for words in tables)
    assert ["temp", "63", "0", "0", "7", "0", "0", "70", "90.0"] in tables
    assert [CTD, DATE, "90.0", "90.0"] in tables


def test_a_spent_ticket_reads_nothing_and_a_packet_needs_no_working_folder(demo, tmp_path):
    shutil.copytree(next(demo.glob(f"results/published/{DATE}/*/")), "elsewhere")
    stage = Stage.open(DATE, "elsewhere/data/notebooks", refresh=True)
    assert stage.capture(ARCHIVE, "a ticket of long ago").folder.is_relative_to(tmp_path)
    assert len(require_replays(stage)) > 10
    shutil.rmtree(stage.scratch)


@pytest.mark.parametrize(
    ("typed", "globs"),
    [
        ('["*.part", "*.dat"]', ["*.part", "*.dat"]),
        ("[*.part,*.[dD]at]", ["*.part", "*.[dD]at"]),
        ("*.part; *.dat", ["*.part", "*.dat"]),
        ("[a,b]*.[ch]", ["[a,b]*.[ch]"]),
        ("[]", []),
    ],
)
def test_a_list_may_be_typed_as_one_parameter(site, tmp_path, monkeypatch, typed, globs):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert Stage.open(DATE, ignore=typed).options.ignore == globs


def test_a_notebook_names_a_parameter_that_misleads(scored, tmp_path, monkeypatch, capsys):
    built = Report(REPORT)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    shutil.copytree("config", "trial")
    with Path("trial/config.yaml").open("a") as file:
        file.write("\nignore: ['*.dat']\n")
    Stage.open(DATE, config="trial", ignore=["*.part"])
    assert "`ignore` overrides config.yaml" in capsys.readouterr().out
    with pytest.raises(UserError, match="trail does not exist"):
        Stage.open(DATE, config="trail")
    with pytest.raises(UserError, match="Set the parameter `workspace`"):
        Stage.open(DATE, tmp_path.anchor)
    for refdes, week, said in (("NOPE", None, "No instrument"), (CTD, "2025-01-01", "no week")):
        with pytest.raises(UserError, match=said):
            choose_example(built.cells, "technical", refdes, week)
    (REPORT / "cells.csv").unlink()
    with pytest.raises(UserError, match=r"cells\.csv is missing.*run Snakemake"):
        Stage.open(DATE).built.cells.head()


def test_a_parameter_may_replace_a_value_that_config_yaml_has_wrong(site, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    site.configure(connections=0)
    assert Stage.open(DATE, connections=3).settings.connections == 3
