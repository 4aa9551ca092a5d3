"""After an edit, what a sealed revision has counted is used again, but only while it holds."""

from dataclasses import replace
from pathlib import Path

import pytest

from kpibook.config.curated import Curated
from kpibook.config.settings import load_settings
from kpibook.errors import UserError
from kpibook.record.counts import Counts
from kpibook.runner.inputs import Inputs
from kpibook.scoring import delivery
from support.observatory import CAMERA, CTD, DATE, MIB, add_row, home
from support.quick import build, score
from support.reports import cells


def find_reused(**settings):
    sealed = Counts.of(Inputs.of(DATE, load_settings(settings))).counted_in
    return sealed and sealed.bag.folder


def test_the_counts_are_reused_after_an_edit_and_not_once_an_input_has_changed(sealed, site):
    add_row("instrument_status", f"{CAMERA},failed,2026-07-20,,,")
    assert find_reused() == sealed
    assert not find_reused(ignore=["*.dat"])
    assert not find_reused(decompose=True)
    site.archive.add(f"{home(CTD)}/2026/07/late_20260721T0000.dat", MIB)
    score(refresh=True)
    assert not find_reused()
    assert cells(CTD, "technical") == [100, 100, 100]


def test_a_change_in_how_files_are_counted_reaches_the_cells(sealed, monkeypatch):
    monkeypatch.setattr(delivery, "size_range", lambda _: (0, 0, 0))
    score(force=["crawl_archive"])
    assert cells(CTD, "technical") == [0, 0, 0]


def test_counts_that_a_revision_got_wrong_are_not_sealed_again(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("kpibook.scoring.delivery.is_misfiled", lambda *_: True)
        build()
    add_row("instrument_status", f"{CAMERA},failed,2026-07-20,,,")
    with pytest.raises(UserError, match=r"daily_delivery\.csv:2 has .* but the replay gives"):
        build()
    Path(f"results/{DATE}/daily_delivery.csv").unlink()
    assert (build() / "data/daily_delivery.csv").read_text().splitlines()[1].endswith(",0")


def test_a_report_is_scored_again_only_for_an_edit_that_reaches_its_weeks(site):
    sealed, weeks = Curated.read(Path("config")), ["2026-07-20", "2026-07-27"]
    add_row("instrument_status", f"{CTD},failed,2026-07-27,,,")
    assert Curated.read(Path("config")).agrees_with(sealed, weeks)
    assert not Curated.read(Path("config")).agrees_with(sealed, [*weeks, DATE])
    assert not replace(sealed, baseline=sealed.baseline | {CTD: 1}).agrees_with(sealed, weeks)
