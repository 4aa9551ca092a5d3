"""Slips that leave a well-formed row."""

from datetime import date
from pathlib import Path

import pytest

from kpibook.bundled import ROOT
from kpibook.config.curated import SHIPPED_GLOBS, Curated
from kpibook.config.weekly import parse_delivery, parse_science
from kpibook.errors import UserError
from support.observatory import CAMERA, CTD, WEEKS, write_config

OVERRIDES, STATUS, CORRECTIONS = "instrument_overrides", "instrument_status", "baseline_overrides"
SLIPS = [
    (OVERRIDES, "*-CAMDS,,,,,exclude,", r"\*-CAMDS matches no instrument. Did you mean \*-CAMDS\*"),
    (STATUS, "*-PARAD*,failed,,,,", "matches no instrument. Correct it"),
    (OVERRIDES, f"{CTD},,,1,,,", "pct_technical '1' may be .* 100%. Write 100, or 1%"),
    (OVERRIDES, f"{CTD},,,,,0.955,", "Write 95.5, or 0.955%"),
    (OVERRIDES, f"{CTD},,,,100,100,exclude,why", "begins 'exclude,why', so .* ',' too many"),
    (OVERRIDES, f"{CTD},,,,,,exclude,", "begins 'exclude'"),
    (OVERRIDES, f"{CTD},,,,100,100,95%,why", "begins '95%,why'"),
    (STATUS, f"{CTD},failed,,2026-07-20,,,why", "begins ',why'"),
    (
        OVERRIDES,
        f"{CTD},,,,,exclude,bad test{CAMERA},,,100,100,,why",
        f"another row, at '{CAMERA}'",
    ),
    (OVERRIDES, f"{CTD},,,,,exclude,*-CAM*,,,100,100,,why", "another row"),
    (STATUS, f'{CTD},failed,,,,"leak\n{CAMERA},failed', "another row"),
    (CORRECTIONS, f"{CTD},,,5 MiB,why {CAMERA}, 2026-01-05, , 9 MiB, why", "another row"),
    (CORRECTIONS, f"{CTD},2026-01-05,,,500 MiB,why", "begins '500 MiB,why'"),
    (CORRECTIONS, f"{CTD},,,5 MiB,why*-CAMDSB90?,8/20/2026 0:00,,9 MiB,", "another row"),
    (STATUS, f"{CTD},failed,26-07-20,8/20/26,,", "could be 2026-07-20 or 2020-07-26"),
    (STATUS, f"{CTD},failed,26-07-20,,,", "could be 2026-07-20 or 2020-07-26"),
]


def read(file, *rows, separator=",", **options):
    write_config(Path(), **{file: rows})
    path = Path("config", f"{file}.csv")
    path.write_text(path.read_text().replace(",", separator))
    return Curated.read(Path("config"), **options).check([CTD, CAMERA], WEEKS)


@pytest.mark.parametrize(("file", "row", "message"), SLIPS)
def test_a_slip_is_named_with_its_line_but_does_not_shut_a_packet(file, row, message):
    with pytest.raises(UserError, match=f"{file}.csv:2: .*{message}"):
        read(file, row)
    assert len(read(file, row, sealed=True).rules) == 1


@pytest.mark.parametrize("separator", ";\t|")
def test_a_separator_too_many_is_seen_whatever_the_separator(separator):
    with pytest.raises(UserError, match="too many"):
        read(STATUS, f"{CTD},failed,,2026-07-20,,,why", separator=separator)


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        (OVERRIDES, [f"{CTD},,,1%,0,1.5,"]),
        (OVERRIDES, [f"{CTD},,,,,exclude,100 m of cable failed, and 2 more, later"]),
        (OVERRIDES, [f"{CTD},,,,,exclude,excluded, as the test is wrong"]),
        (STATUS, [f"{CTD},failed,,,,swapped with {CAMERA}, 2026-01-05, on the cruise"]),
        (STATUS, [f"{CTD},failed,,,,as {CAMERA}, {CAMERA}, and *-OBS*, too"]),
        (STATUS, [f"{CTD},failed,,,,2026, in spring"]),
        (STATUS, [f"{CTD},failed,7/20/26,10/05/26,,"]),
        (OVERRIDES, [f'{CTD},,,,,exclude,"Exclude, until the limits are mended"']),
        (STATUS, [f'{CTD},failed,,,,"10,000 bad records"']),
    ],
)
def test_rows_that_only_look_like_slips_are_read(file, rows):
    assert len(read(file, *rows).rules) == 1


def test_the_globs_that_are_excused_are_the_shipped_rows():
    shipped = Curated.read(ROOT / "config").check([CTD], WEEKS)
    assert tuple(rule.pattern for rule in shipped.rules) == SHIPPED_GLOBS


def test_the_teams_real_files_have_no_slip(rca):
    for folder in ("config", "config-windowed", "september/config"):
        curated = Curated.read(rca / folder)
        assert len(curated.check(curated.baseline, WEEKS).rules) > 60


def test_a_baseline_with_no_rows_is_a_slip():
    write_config(Path())
    Path("config/original_expected.csv").write_text("refDes,original_p95_weekly_bytes\n")
    with pytest.raises(UserError, match=r"original_expected.csv:1: the baseline has no rows"):
        Curated.read(Path("config")).check()


def test_ten_thousand_glob_rows_are_one_message_and_a_thousand_are_read():
    rows = [f"*-CTD*{'[!Z]' * (n % 3)}*[!{n}]*,,,,,exclude," for n in range(10_000)]
    with pytest.raises(UserError, match=r"^\S+csv:1002: this is past the limit of 1,000 [^\n]+$"):
        read(OVERRIDES, *rows)
    assert read(OVERRIDES, *rows[:1000]).terms(CTD, WEEKS[0]).override("science") == "exclude"


@pytest.mark.parametrize(
    ("parse", "column", "rows", "message"),
    [
        (parse_science, "pct_science", ["2026-07-27,1", "2026-08-03,0.9"], "2: no pct_science is"),
        (parse_science, "pct_science", ["2026-07-27,9", "2062-08-07,9"], "3: .* long after"),
        (parse_delivery, "delivered_bytes", ["2026-07-27,9", "9026-08-07,9"], "3: .* long after"),
        (parse_delivery, "delivered_bytes", ["2026-07-27,9", "2020-08-03,9"], "3: .* long before"),
    ],
)
def test_a_slip_in_a_placed_table_is_named_but_does_not_shut_a_packet(parse, column, rows, message):
    data = "\n".join([f"refDes,week,{column}", *(f"{CTD},{row}" for row in rows)]).encode()
    with pytest.raises(UserError, match=f"^table.csv:{message}"):
        parse(data, "table.csv", date(2026, 8, 3))
    assert len(parse(data, "table.csv")) == 2


@pytest.mark.parametrize("scores", [("0", "0.0"), ("0.9%", "1%"), ("0.9", "88")])
def test_low_scores_in_a_placed_table_are_no_slip(scores):
    rows = [
        f"{CTD},{week},{score}"
        for week, score in zip(("2026-08-03", "2026-08-10"), scores, strict=True)
    ]
    data = "\n".join(["refDes,week,pct_science", *rows]).encode()
    assert len(parse_science(data, "table.csv", date(2026, 8, 3))) == 2
