from pathlib import Path

import pytest

from kpibook.config.curated import Curated
from kpibook.errors import UserError
from support.observatory import CAMERA, CTD, WEEKS, write_config

STATUS = Path("config/instrument_status.csv")
CLEAN = f"""refDes,status,start_date,end_date,reduced_weekly,note
{CTD},failed,2026-07-01,2026-07-20,,Café broke
{CAMERA},reduced,2026-03-04,,1.5 GiB,slowed
"""


def curated(**rows):
    write_config(Path(), **rows)
    return Curated.read(Path("config"))


def meaning(data):
    write_config(Path())
    STATUS.write_bytes(data)
    rules = Curated.read(Path("config")).check().rules
    return [
        (rule.pattern, str(rule.start), str(rule.end), rule.values, rule.note) for rule in rules
    ]


def respell(*dates):
    return (
        CLEAN.replace("2026-07-01", dates[0])
        .replace("2026-07-20", dates[1])
        .replace("2026-03-04", dates[2])
    )


SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";").replace("1.5", "1,5").encode(),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "us dates": respell("7/1/2026", "7/20/2026", "3/4/26").encode(),
    "european dates": respell("01.07.2026", "20.07.2026", "04.03.2026").encode(),
    "worded dates": respell("1-Jul-26", '"July 20, 2026"', "4th March 2026").encode(),
    "timestamps": respell("2026-07-01 00:00:00", "2026/07/20", "20260304").encode(),
    "serials": respell("46204", "46223", "46085").encode(),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n").encode(),
    "case": CLEAN.replace("refDes,status,start_date", "REFDES,Status,Start Date")
    .replace(CTD, CTD.lower())
    .replace("failed", "Failed")
    .replace("GiB", "gb")
    .encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n").encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "title": ("Instrument status, by refDes,,,\n\n" + CLEAN + "# checked in July\n").encode(),
    "effective_date": CLEAN.replace("start_date", "effective_date").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_means_the_same_however_it_was_saved(form):
    assert meaning(SAVED[form]) == [
        (CTD, "2026-07-01", "2026-07-20", {"status": "failed", "size": 0}, "Café broke"),
        (CAMERA, "2026-03-04", "None", {"status": "reduced", "size": 1610612736}, "slowed"),
    ]


def test_a_row_that_was_sorted_above_the_header_is_not_taken_for_a_title():
    header, first, second = CLEAN.splitlines()
    for row in (first, first.replace(CTD, "*-CTD*")):
        with pytest.raises(UserError, match=r"csv:1: this row is above the header, on line 2"):
            meaning(f"{row}\n{header}\n{second}".encode())


def test_unquoted_separators_in_a_last_note_belong_to_it():
    assert (
        curated(instrument_overrides=[f"{CTD},,,,,exclude,good data, bad test"]).rules[0].note
        == "good data, bad test"
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"{CTD},broken,,,,", "unknown status 'broken'. Write failed or reduced"),
        (f"{CTD},reduced,,,,", "reduced needs a size"),
        (f"{CTD},reduced,,,500,", "has no unit"),
        (f'{CTD},reduced,,,"1,500 MiB",', "is ambiguous"),
        (f"{CTD},failed,2026-07-01,2026-07-01,,", "must be after start_date"),
        (f"{CTD},failed,03/04/2026,,,", "could be 2026-03-04 or 2026-04-03"),
        (f"{CTD},failed,2026-02-30,,,", "is not a date"),
        (f"{CTD[:-1]}2,failed,,,,", f"in neither the catalog nor the baseline. Did you mean {CTD}"),
        ("CTDPFB901,failed,,,,", "Write all four parts"),
        (",failed,,,,", "refDes is empty"),
        ("#REF!,failed,,,,", "'#REF!' is malformed"),
        (f'{CTD},failed,,,,"open\n{CAMERA},failed,,,,', "quote mark is never closed"),
    ],
)
def test_a_slip_is_named_by_file_and_line(row, message):
    with pytest.raises(UserError, match=rf"^config/instrument_status.csv:2: .*{message}"):
        curated(instrument_status=[row]).check([CTD, CAMERA], WEEKS)


def test_every_slip_in_every_file_is_reported_at_once():
    curated(instrument_overrides=[f"{CTD},,,101,,,", f"{CTD[:-1]}7,,,100,,,"])
    STATUS.write_text("refDes,status,strat_date\n")
    Path("config/baseline_overrides.csv").unlink()
    with pytest.raises(UserError) as error:
        Curated.read(Path("config")).check([CTD], WEEKS)
    for part in (
        "4 problems",
        "file is missing",
        "Did you mean start_date",
        ":2: pct_technical '101'",
        ":3: SY01",
    ):
        assert part in str(error.value)


def test_a_stranger_is_no_error_when_its_row_does_not_touch_the_report():
    rows = ["XX01GONE-LJ01A-01-CTDPFB001,failed,,2026-07-13,,", "*-NOTHING*,failed,2026-08-03,,,"]
    assert len(curated(instrument_status=rows).check([CTD], WEEKS).rules) == 2


def test_a_row_covers_the_weeks_whose_own_monday_it_holds():
    rows = curated(instrument_status=[f"{CTD},failed,2026-08-20,2026-09-07,,"])
    labels = ["2026-08-24", "2026-08-31", "2026-09-07", "2026-09-14"]
    assert [rows.terms(CTD, week).failed for week in labels] == [False, True, True, False]


def test_the_latest_start_wins_and_a_closed_row_falls_back():
    rows = [f"{CTD},,,10,,,", f"{CTD},2026-07-20,2026-07-27,20,,,"]
    assert [
        curated(instrument_overrides=rows).terms(CTD, week).override("technical") for week in WEEKS
    ] == [10, 20, 10]


def test_an_empty_row_supersedes_an_exclusion():
    rows = curated(instrument_overrides=[f"{CTD},,,,,exclude,", f"{CTD},2026-07-20,,,,,new sensor"])
    assert [rows.terms(CTD, week).override("science") for week in WEEKS] == ["exclude", None, None]


def test_an_exact_row_beats_a_glob_but_leaves_it_the_empty_metrics():
    rows = curated(instrument_overrides=[f"{CTD},,,50,,,", "*-CTD*,2026-01-01,,100,90,exclude,"])
    terms = rows.terms(CTD, WEEKS[0])
    assert [terms.override(metric) for metric in ("technical", "retention", "science")] == [
        50,
        90,
        "exclude",
    ]


@pytest.mark.parametrize("names", [(CTD, CTD), ("*-CTD*", "SY01*")])
def test_a_tie_is_an_error_only_between_different_values(names):
    curated(instrument_overrides=[f"{name},,,100,,," for name in names]).check([CTD], WEEKS)
    rows = [f"{names[0]},,,100,,,", f"{names[1]},,,90,,,"]
    with pytest.raises(UserError, match=":3: this row and line 2 start together"):
        curated(instrument_overrides=rows).check([CTD], WEEKS)


@pytest.mark.parametrize(
    ("text", "size"), [("1K", 1024), ("1 KB", 1024), ("1 KiB", 1024), ("0", 0), ("7 bytes", 7)]
)
def test_sizes_are_binary(text, size):
    assert (
        curated(baseline_overrides=[f"{CTD},,,{text},"])
        .check()
        .terms(CTD, WEEKS[0])
        .expected("retention")
        == size
    )


def test_a_huge_file_is_refused_unread():
    write_config(Path())
    with STATUS.open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(UserError, match="over the limit of 20 MiB"):
        Curated.read(Path("config"))


def test_a_file_with_no_header_is_told_its_columns():
    write_config(Path())
    Path("config/instrument_status.csv").write_text("*-CAM*,failed\n")
    with pytest.raises(UserError, match=r"status.csv:1: no header.*refDes, status"):
        Curated.read(Path("config")).check()
