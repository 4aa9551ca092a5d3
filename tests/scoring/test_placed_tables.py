"""Weekly tables that come without receipts, from the synthetic checkout of the earlier tool."""

import re
import shutil
from pathlib import Path

from support.earlier_tool import AUGUST, FAILED_FROM, JULY, check_out, write_weekly_tables
from support.reports import snapshot
from support.rules import derive


def place(name):
    """Gives the tables that the earlier tool made of them."""
    old = check_out(name)
    shutil.copytree(old / "config", "config")
    # kpibook holds a row's date to the week's own Monday, and the earlier tool to its label.
    status = Path("config/instrument_status.csv")
    status.write_text(status.read_text().replace(FAILED_FROM, "2026-05-25"))
    write_weekly_tables(Path("results", name), name)
    return snapshot(old / "reports" / name, "kpi*.csv")


def test_delivery_alone_leaves_c2_not_recorded():
    place(JULY)
    cells = derive(JULY).cells
    assert set(cells.reason[cells.metric == "science"]) == {"not_recorded", "excluded"}


def test_files_saved_with_semicolons_move_no_number():
    published = place(AUGUST)
    for path in [*Path("config").iterdir(), *Path("results", AUGUST).iterdir()]:
        text = re.sub(r"(\d)\.(\d)", r"\1,\2", path.read_text().replace(",", ";"))
        path.write_text(text, "utf-8-sig")
    assert snapshot(derive(AUGUST).folder, "kpi*.csv") == published
