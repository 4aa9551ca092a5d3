import json
from pathlib import Path

import pytest

from kpibook.record.manifest import Manifest
from support.observatory import add_row
from support.quick import build
from support.reports import read
from support.team import SEPTEMBER, SHEET, edit_book

Q3, Q4, PUBLISHED = "fy-2026-q3", "fy-2026-q4", Path("results/published")


def note(bag):
    return (bag / "data/kpi_notes.md").read_text()


def points(bag, metric):
    table = read(bag / "data/restatement.csv").astype({"points": float})
    return table[table.metric == metric].groupby("cause").points.sum().round(3).to_dict()


def test_the_real_quarter_is_restated_from_what_the_workbook_says(
    imported, copy_here, real_workbook, kpibook
):
    copy_here(imported)
    printed = kpibook("sent", Q3, "--workbook", real_workbook)
    assert "C1 Technical 98.0%, C2 Science 94.2%, C3 Retention 91.2%" in printed
    assert "38 of them follow from 2026-06-29/" in printed
    bag = build(Q3)
    assert "restates the 94.2% that was sent, as 92.0%" in note(bag)
    assert "the cause is unknown (-0.2)" in note(bag)
    assert "2026-06-29 was sent as 94%, and is now 91%" in (bag / "data/index.html").read_text()
    assert "reprocessed" not in note(bag)
    causes = points(bag, "science")
    assert sum(causes.values()) == pytest.approx(92.0 - 94.231, abs=3e-3)
    assert causes.keys() == {"joined", "left", "relabelled", "unknown", "rounding"}
    assert causes["unknown"] == round((91 - 94) / 13, 3)
    assert points(bag, "technical") == {}
    assert "and three instruments that joined" in note(bag)


def test_a_quarter_is_restated_from_what_the_workbook_says(summer, workbook, kpibook):
    printed = kpibook("sent", Q3, "--workbook", workbook)
    assert "C1 Technical 89.2%, C2 Science 93.8%, C3 Retention 83.5%" in printed
    assert "38 of them follow from 2026-06-29/" in printed
    bag = build(Q3)
    assert "restates the 93.8% that was sent, as 81.3%" in note(bag)
    assert "2026-06-29 was sent as 90%, and is now 77%" in (bag / "data/index.html").read_text()
    causes = points(bag, "science")
    assert sum(causes.values()) == pytest.approx((1057 - 1220) / 13, abs=3e-3)
    assert causes["unknown"] == round((77 - 90) / 13, 3)
    assert min(causes, key=causes.get) == "joined"
    assert points(bag, "technical") == {}
    assert kpibook("verify", bag).startswith("Verified")

    kpibook("bundle", Q3, "--out", "q3.zip")
    kpibook("restore", "q3.zip", "elsewhere")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("elsewhere")
        assert build(Q3).name == bag.name


def test_a_wrong_mark_is_withdrawn_and_each_state_is_sealed(june, workbook, kpibook):
    first = Manifest.read(PUBLISHED).periods[Q3].current
    assert "C2 Science 94.0%" in kpibook("sent", Q3)
    assert Q3 not in Manifest.read(PUBLISHED).periods_behind(10)
    printed = kpibook("sent", Q3, "--workbook", workbook)
    assert f"If it was not: kpibook sent {Q3}/{first} --withdraw" in printed
    kpibook("sent", f"{Q3}/{first[:6]}", "--withdraw")
    listed = json.loads((PUBLISHED / "manifest.json").read_text())
    assert (listed["schema_version"], listed["periods"][Q3]["sent"]) == (2, [])
    assert [bool(sending["withdrawn_at"]) for sending in listed["sendings"]] == [True, False]

    second = build(Q3)
    assert second.name != first
    assert "restates the 93.8% that was sent, as 94.0%" in note(second)
    assert points(second, "science") == {"unknown": round(2 / 13, 3)}
    assert "restated since it was sent" in Path("results/index.html").read_text()

    kpibook("sent", Q3, "--withdraw")
    assert build(Q3).name == first
    assert "restates" not in Path(f"results/{Q3}/kpi_notes.md").read_text()
    assert "nothing to withdraw" in kpibook("sent", Q3, "--withdraw", status=1)


def test_a_restatement_that_is_sent_in_turn_stays_current(june, workbook, kpibook):
    kpibook("sent", Q3, "--workbook", workbook)
    restating = build(Q3).name
    kpibook("handover", Q3, workbook, "--overwrite", "--out", "again.xlsx")
    assert f"{restating} has the same figures" in kpibook("sent", Q3, "--workbook", "again.xlsx")
    assert build(Q3).name == restating


def test_the_fourteenth_column_alone_restates_nothing_unless_it_was_blank(
    september, workbook, kpibook
):
    kpibook("handover", Q4, workbook, "--out", "q4.xlsx")

    def spoil(book):
        book[SHEET]["BD32"] = None

    printed = kpibook("sent", Q4, "--workbook", edit_book("q4.xlsx", "pasted.xlsx", spoil))
    assert "C1 Technical 81.7%" in printed
    bag = build(Q4)
    assert "C1 Technical restates the 81.7% that was sent, as 88.0%" in note(bag)
    assert points(bag, "technical").keys() == {"blank_column"}
    assert points(bag, "science").keys() == {"extra_column"}
    assert "C2 Science restates" not in note(bag)


def test_no_rerun_is_advised_for_weeks_that_were_sent(september, workbook, kpibook):
    add_row("instrument_status", "*-CAMDSB901,failed,2026-09-07,,,")
    assert f"kpibook run --date {SEPTEMBER}" in kpibook("handover", Q4, workbook, status=1)
    assert f"so rerun them: {SEPTEMBER}" in kpibook("period", Q4)
    kpibook("sent", Q4)
    printed = kpibook("period", Q4)
    assert f"differently: {SEPTEMBER}. That reaches weeks which have been" in printed
    assert "rerun" not in printed + Path(f"results/{Q4}/index.html").read_text()


def test_nor_for_an_imported_report(june, kpibook):
    add_row("instrument_status", "*-CAMDSB901,failed,,,,")
    printed = kpibook("period", Q3)
    assert "differently: 2026-06-29. That reaches weeks which have been published" in printed
    assert "rerun" not in printed


def test_a_workbook_without_the_figures_records_nothing(june, workbook, kpibook):
    def spoil(book):
        book[SHEET]["AE32"], book[SHEET]["AF33"] = 98, "94 %?"

    printed = kpibook("sent", Q3, "--workbook", edit_book(workbook, "odd.xlsx", spoil), status=1)
    assert "Data Delivery!AE32 holds 9800%" in printed
    assert "Data Delivery!AF33 holds '94 %?'" in printed
    assert "give a period" in kpibook("sent", "2026-06-29", "--workbook", workbook, status=1)
    assert Manifest.read(PUBLISHED).sendings == []


@pytest.mark.parametrize(
    ("cell", "value", "shown", "cause"),
    [
        ("AE32", None, (1160 - 90) / 13, "blank_column"),
        ("AE32", "NA", (1160 - 90) / 12, None),
        ("DL32", 0.95, 95, "unknown"),
        ("CG32", 0.77, (1160 - 90 + 77) / 13, "unknown"),
    ],
)
def test_the_average_that_is_recorded_is_the_one_that_the_workbook_shows(
    june, workbook, kpibook, cell, value, shown, cause
):
    """The weeks of C1 add up to 1160, and the first two are 90."""

    def change(book):
        book[SHEET][cell] = value

    kpibook("sent", Q3, "--workbook", edit_book(workbook, "edited.xlsx", change))
    sent = Manifest.read(PUBLISHED).last_sent(Q3)
    assert sent.averages["technical"] == pytest.approx(shown)
    assert sent.explain_average("technical") == cause
