"""The short cuts through the whole record, held to reading all of it."""

import gzip
import random
from pathlib import Path

import pytest

from kpibook.config.rows import OVERRIDES
from kpibook.config.settings import load_settings
from kpibook.model.metrics import METRICS
from kpibook.model.tables import CELLS, RECORDS
from kpibook.model.workspace import Workspace
from kpibook.record.history import History, join_reports
from kpibook.record.rescoring import rescore, rescore_joined
from kpibook.scoring.means import describe_caveats
from kpibook.views.site.pages import Website


@pytest.fixture
def history(real_year):
    return History(Workspace(Path("results")))


@pytest.mark.parametrize("seed", range(2))
def test_joining_only_the_weeks_of_a_rerun_gives_the_cells_of_joining_all(history, seed):
    chance, reports = random.Random(seed), history.list_reports()
    row = f"{chance.choice(history.instruments)},,,exclude,50,exclude,a trial"
    reruns = dict.fromkeys(reports)
    reruns |= {part: part.curated.with_row(OVERRIDES, row) for part in chance.sample(reports, 2)}
    wanted, _ = join_reports(
        reports,
        history.weeks,
        lambda part: rescore(part, reruns[part]) if reruns[part] else part.read_cells(),
    )
    found = rescore_joined(history.cells, history.weeks, reruns)
    lines = [sorted(CELLS.encode(cells).splitlines()) for cells in (found, wanted, history.cells)]
    assert lines[0] == lines[1] != lines[2]


def test_the_sites_caveats_are_those_that_the_cells_give(history):
    for name, caveats in Website(load_settings()).caveats.items():
        cells = history.resolve(name).cells
        assert caveats == {metric: describe_caveats(cells, metric) for metric in METRICS}


@pytest.mark.parametrize("damage", [lambda data: data[:-4], lambda data: data + b"more"])
def test_a_packed_table_that_is_cut_short_or_runs_on_is_refused(damage):
    with pytest.raises(ValueError, match="cut short"):
        RECORDS.decode(
            damage(gzip.compress(b"refDes,day,records,repeated\r\nA,2026-07-21,1,0\r\n"))
        )
