import shutil
from contextlib import chdir

import pytest

from support.quick import build
from support.team import SEPTEMBER, check_out, place_september


@pytest.fixture
def workbook(rca):
    return shutil.copyfile(rca / "handoff/funder_workbook.xlsx", "funder.xlsx")


@pytest.fixture
def june(built_once, rca, kpibook, copy_here):
    """The report of June alone, with its third quarter built."""

    def make(folder):
        with chdir(folder):
            kpibook("import", check_out(rca, "2026-06-29"))
            build("fy-2026-q3")

    copy_here(built_once("june", make))


@pytest.fixture
def september(built_once, rca, kpibook, copy_here):
    """The config of September, imported, and that month's report and quarter built with it."""

    def make(folder):
        with chdir(folder):
            kpibook("import", check_out(rca, "2026-08-03", config="september/config"))
            place_september(rca)
            build(SEPTEMBER)
            build("fy-2026-q4")

    copy_here(built_once("september", make))
