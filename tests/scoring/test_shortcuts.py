"""The short cuts in reading and counting receipts, held to plain loops."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from kpibook.config.settings import Options
from kpibook.model.metrics import GROSS_RANGE
from kpibook.model.tables import FILES, WEEKLY_FLAGS
from kpibook.scoring import delivery, science
from kpibook.weeks import Window

DAYS = {
    "20260721T": "2026-07-21",
    "2026-07-22T": "2026-07-22",
    "20260723-T": "2026-07-23",
    "20260101T": "2026-01-01",
    "20261341T": "",
}
names = st.lists(
    st.sampled_from([*DAYS, "a_", "_7", ".part", ".d]t", '",\nB,']), min_size=1, max_size=3
)
receipts = st.lists(
    st.tuples(
        st.sampled_from(["A", "AB", "B"]),
        st.sampled_from(["2026/07/", "2026/07/21/"]),
        names.map("".join),
        st.sampled_from(["1", "20", "300"]),
    ),
    max_size=25,
)


def judge(rows, ignore):
    for number, (refdes, _, name, _) in enumerate(rows):
        stamp = re.search("|".join(DAYS), name)
        day = DAYS[stamp[0]] if stamp else ""
        copies = [n for n, row in enumerate(rows) if (row[0], row[2]) == (refdes, name)]
        if any(fnmatchcase(name, glob) for glob in ignore):
            yield day, "ignored"
        elif not day.startswith("2026-07"):
            yield day, "outside" if day else "undated"
        else:
            yield (
                day,
                "counted" if number == max(copies, key=lambda n: int(rows[n][3])) else "duplicate",
            )


@given(receipts, st.lists(st.sampled_from(["*.part", "a_*", "*[t7]", "*.d]t", "*T?7"]), max_size=2))
def test_files_are_classified_and_summed_as_one_by_one(rows, ignore):
    found = delivery.classify_files(
        FILES.frame(rows), Window.of(["2026-07-27"]), Options(ignore=ignore)
    )
    wanted, sizes, astray = list(judge(rows, ignore)), Counter(), Counter()
    assert list(zip(found.day, found.outcome, strict=True)) == wanted
    for (refdes, folder, _, size), (day, outcome) in zip(rows, wanted, strict=True):
        if outcome == "counted":
            sizes[refdes, day] += int(size)
            astray[refdes, day] += folder.endswith("21/") and day != "2026-07-21"
    daily = delivery.sum_days(found, Options()).set_index(["refDes", "day"])
    assert (daily.delivered_bytes.to_dict(), daily.misfiled.to_dict()) == (
        dict(sizes),
        dict(astray),
    )


@given(receipts, st.sampled_from(["A", "AB", "B", "C"]))
def test_a_stretch_of_a_table_has_every_row_that_starts_so(rows, prefix):
    found = FILES.decode(FILES.encode(FILES.frame(rows)), prefix=prefix)
    own = [row for row in found.itertuples(False, None) if row[0].startswith(prefix)]
    assert own == [row for row in rows if row[0].startswith(prefix)]


@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(1, 10**9)), min_size=1, max_size=24))
def test_c2_is_the_exact_mean_of_its_parameters_shares(counts):
    flags = WEEKLY_FLAGS.frame(
        ("A", "2026-07-27", f"p{number}", GROSS_RANGE, good, 0, 0, bad, 5, 5)
        for number, (good, bad) in enumerate([*counts, *(pair[::-1] for pair in counts[1:])])
    )
    shares = [
        Fraction(100 * int(row.flag_1), int(row.flag_1 + row.flag_4)) for row in flags.itertuples()
    ]
    wanted = round(float(sum(shares) / len(shares)), 1)
    assert science.score_weeks(flags).pct_science.tolist() == [wanted]
