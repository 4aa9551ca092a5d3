"""The alert rules about stores and flags. Each says nothing of a healthy instrument."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import takewhile
from statistics import mean
from typing import Any

from kpibook.audit.findings import Finding, InstrumentFacts, alert
from kpibook.config.rows import EXCLUDE, OVERRIDES
from kpibook.errors import count
from kpibook.model.metrics import C1, C2, GROSS_RANGE
from kpibook.scoring.science import count_present
from kpibook.weeks import own_monday

_GOOD = 90
DAMAGE = {
    "torn": "its arrays differ in length",
    "time_jumps_back": "its time axis jumps back",
    "repeated_timestamps": "timestamps repeat",
    "nan_timestamps": "timestamps are NaN or infinite",
    "missing_chunks": "chunks are missing",
    "junk_flags": "flags are junk",
}


@alert("Tell the store's keepers. Until it catches up, C2 is blank.", is_episode=True, version=2)
def store_stalled(facts: InstrumentFacts) -> Iterator[Finding]:
    c2 = facts.of(C2)
    for run in facts.runs(C2, lambda c: c.reason == "store_behind"):
        days = count(sum(c2[week].days_with_data for week in run), "day")
        yield Finding(
            run,
            len(run) / 2,
            f"Raw data flowed for {count(len(run), 'week')}, but the store has records on {days}",
            f"{facts.bytes_in(run)} delivered",
        )


@alert("Ask the store's keepers in which order its digits now are.")
def digit_order(facts: InstrumentFacts) -> Iterator[Finding]:
    """Scores each week twice: as the store labels its digits, and by the place that has 4s."""
    if "stray_fails" not in facts.damage:
        return
    rows = [row for row in facts.flags if count_present(row)]
    others = [row for row in rows if row.test != GROSS_RANGE and row.flag_4]
    swapped = {(r.week, r.parameter): r for r in sorted(others, key=lambda row: row.flag_4)}
    weeks = sorted({week for week, _ in swapped})
    if not weeks:
        return
    own = {(r.week, r.parameter): r for r in rows if r.test == GROSS_RANGE and r.week in weeks}
    scores = [_mean_score(own, weeks), _mean_score(own | swapped, weeks)]
    yield Finding(
        weeks,
        len(weeks) * max(abs(scores[0] - scores[1]), 10) / 100,
        f"C2 is {scores[0]:.1f} as labelled, but {scores[1]:.1f} if its tests have changed places",
        f"{count(sum(row.flag_4 for row in others), 'flag')} of 4 in the place of "
        + " and ".join(sorted({row.test for row in others})),
    )


def _mean_score(rows: Mapping[tuple[str, str], Any], weeks: list[str]) -> float:
    """`rows` has one test's counts for each week and parameter."""
    shares = [
        [100 - 100 * row.flag_4 / count_present(row) for row in rows.values() if row.week == week]
        for week in weeks
    ]
    return float(mean([mean(it) for it in shares if it] or [0]))


@alert("Run `kpibook diagnose` on it. If the limits are wrong, add the row until they are mended.")
def always_fails(facts: InstrumentFacts) -> Iterator[Finding]:
    c2 = facts.of(C2)
    rows = [r for r in facts.flags if r.test == GROSS_RANGE and count_present(r)]
    rows = [r for r in rows if r.week in c2 and c2[r.week].reason == "measured"]
    parameters = sorted({row.parameter for row in rows})
    for parameter in parameters:
        own = [row for row in rows if row.parameter == parameter]
        if len(own) >= 2 and all(row.flag_4 >= 0.99 * count_present(row) for row in own):
            weeks = sorted(row.week for row in own)
            yield Finding(
                weeks,
                len(weeks) / len(parameters),
                f"{parameter} fails gross range in every week",
                f"{sum(r.flag_4 for r in own):,} of {sum(map(count_present, own)):,} flags are 4",
                facts.offer(
                    OVERRIDES, {"start_date": str(own_monday(weeks[0])), f"pct_{C2}": "exclude"}
                ),
                about=parameter,
            )


@alert("If the reason for it has gone, close the row.")
def needless_exclusion(facts: InstrumentFacts) -> Iterator[Finding]:
    """An instrument that is left out of C1 too was not left out for its quality."""
    c1, by_row = facts.of(C1), defaultdict(list)
    for week, cell in sorted(facts.of(C2).items()):
        is_whole = week in c1 and c1[week].reason == "excluded"
        if cell.reason == "excluded" and cell.computed is not None and not is_whole:
            by_row[cell.override_row].append(cell)
    for number, cells in enumerate(by_row.values()):
        good = list(takewhile(lambda it: it.computed >= _GOOD, reversed(cells)))[::-1]
        if len(good) < min(len(cells), 2):
            continue
        end = own_monday(good[0].week)
        rules = facts.curated.rules_for(facts.refdes)
        rows = [it for it in rules if C2 in it.values and it.covers(good[0].week)]
        # Ending the row must end the exclusion, and no fixed score with it.
        row = rows[0] if [it.values for it in rows] == [{C2: EXCLUDE}] else None
        offers = facts.offer_end(row, end, {f"pct_{C2}": EXCLUDE})
        is_all = row and row.start and row.start >= end
        mend = "delete the row" if is_all else f"end the exclusion on {end}"
        yield Finding(
            [it.week for it in good],
            len(good) / 4,
            f"Its C2 is excluded, but scored at least {min(it.computed for it in good):g} in "
            f"{count(len(good), 'week')}",
            good[0].override_row,
            offers,
            about=str(number or ""),
            is_open=True,
            advice=f"If the reason for it has gone, {mend}.",
        )


@alert("Tell the store's keepers. Only weeks that it left sound were scored.")
def damaged_store(facts: InstrumentFacts) -> Iterator[Finding]:
    if kinds := [kind for kind in facts.damage if kind != "stray_fails"]:  # It has its own rule.
        words = "; ".join(DAMAGE[kind] for kind in kinds)
        message = f"The store is damaged: {words}"
        yield Finding(facts.weeks, 0.5, message, " ".join(kinds))
