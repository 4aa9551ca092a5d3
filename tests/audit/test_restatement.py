"""Commands say when they move weeks that were sent.

July's two weeks score C1 100 and 95: the CTD lost one day in seven, among three instruments.
"""

from datetime import date

import pytest

from support.observatory import CAMERA, CTD, DATE, MIB, add_row, home
from support.quick import build
from support.steps import build_july

JULY = "2026-07"


@pytest.fixture
def sent(share, kpibook):
    share(build, build_july)
    kpibook("sent", JULY)


def test_a_run_says_once_how_far_it_has_moved_what_was_sent(sent, site, kpibook):
    site.archive.add_day(home(CTD), CTD[-9:], date(2026, 7, 21), [MIB])
    printed = kpibook("run", "--refresh")
    move = "sent as 97.5%, and is now 100.0% (+2.5). It moves in the week labelled 2026-07-27.\n"
    assert f"{JULY}, C1 Technical: {move}" in printed
    assert f"{JULY}, C3 Retention: {move}" in printed
    assert f"{JULY}, C2" not in printed
    assert "sent" not in kpibook("run")


def test_a_baseline_says_how_far_it_would_move_what_was_sent(sent, site, run):
    for day in range(6, 32):  # The camera's weeks rise from 28 to 56 MiB, in the archive alone.
        site.archive.add_day(home(CAMERA), CAMERA[-9:], date(2026, 7, day), [4 * MIB] * 2)
    printed = run("crawl_baseline", "--start", "2026-07-06")
    # (100 + 100 + 50) / 3 is 83, and (85.7 + 100 + 50) / 3 is 79.
    assert f"{JULY}, C1 Technical: sent as 97.5%, and would now be 81.0% (-16.5)" in printed


def test_adopting_a_row_says_how_far_it_would_move_what_was_sent(site, kpibook):
    files = site.archive.folders[f"/{home(CTD)}/2026/07/"]
    for name in [name for name in files if name.split("_")[3] >= "20260720"]:
        del files[name]
    site.archive.folders[f"/{home(CTD)}/2026/08/"].clear()
    build(), build(JULY), kpibook("sent", JULY)
    printed = kpibook("adopt", "stopped", "--dry-run")
    # The week labelled 27 July was (0 + 100 + 100) / 3, and the CTD leaves that mean.
    assert f"{JULY}, C1 Technical: sent as 83.5%, and would now be 100.0% (+16.5)" in printed
    assert f"{JULY}, C3" not in printed


def test_a_date_with_a_sent_week_is_kept_in_every_period(sent, kpibook):
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    for printed in (kpibook("period"), kpibook("period", "2026-08")):
        assert printed.count(f"differently: {DATE}. That reaches weeks") == 1
        assert "rerun" not in printed
