"""The alert rules about raw files. Each says nothing of a healthy instrument."""

from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from statistics import mean, median

from kpibook.audit.findings import Finding, InstrumentFacts, Offer, alert
from kpibook.config.rows import CORRECTIONS, STATUS
from kpibook.errors import count, name_some
from kpibook.model.instruments import delivers_elsewhere
from kpibook.model.metrics import C1, C3
from kpibook.model.tables import human_size
from kpibook.scoring.cells import FLOWING
from kpibook.scoring.delivery import p95
from kpibook.weeks import own_monday, split_runs

STEADY_WEEKS = 6
_LEAST_STALE = 70
"""A level under this is a loss until somebody says otherwise, and no baseline is offered."""


@alert("If it works again, give its status row that end_date.", is_episode=True, version=2)
def failed_but_delivering(facts: InstrumentFacts) -> Iterator[Finding]:
    c1, c3 = facts.of(C1), facts.of(C3)
    for run in facts.runs(
        C1,
        lambda c: c.reason == "failed" and c.week in c3 and (c3[c.week].computed or 0) >= FLOWING,
    ):
        # The week in which an instrument fails has data up to the failure.
        before = c1.get(own_monday(run[0]).isoformat())
        if len(run) == 1 and not (before and before.reason == "failed"):
            continue
        end = own_monday(run[0])
        yield Finding(
            run,
            len(run) / 2,
            f"Marked failed, yet delivered for {count(len(run), 'week')}, from {end}",
            f"{facts.bytes_in(run)} delivered; {c1[run[0]].status_row}",
            _close_row(facts, run, end),
            advice=f"If it works again, give its status row the end_date {end}.",
        )


def _close_row(facts: InstrumentFacts, run: list[str], end: date) -> list[Offer]:
    """Only if it has not stopped again."""
    c1 = facts.of(C1)
    if any(it.reason == "failed" for week, it in c1.items() if week > run[-1]):
        return []
    row = facts.curated.terms(facts.refdes, run[0]).status
    return facts.offer_end(row, end, {"status": "failed"})


def _decline(scores: list[float]) -> float:
    """The points lost over a fall that is spread across the weeks. A single step is not one."""
    steps = [after - before for before, after in pairwise(scores)]
    if len(scores) < STEADY_WEEKS or scores[-1] >= 95:
        return 0
    fall = scores[0] - scores[-1]
    is_steady = sum(step < 0 for step in steps) >= 0.75 * len(steps) and -min(steps) <= fall / 2
    return fall if fall >= 10 and is_steady else 0


@alert("Have the instrument looked at before it stops.")
def steady_decline(facts: InstrumentFacts) -> Iterator[Finding]:
    recent = facts.recent_scores()
    scores = list(recent.values())
    if fall := _decline(scores):
        yield Finding(
            list(recent),
            fall / 50,
            f"C1 fell steadily, from {scores[0]} to {scores[-1]}",
            "C1 by week: " + ", ".join(map(str, scores)),
        )


@alert("If this is its intended rate, add the row. If not, the loss is real.", version=2)
def stale_baseline(facts: InstrumentFacts) -> Iterator[Finding]:
    recent = facts.recent_scores()
    scores = list(recent.values())
    if len(scores) < STEADY_WEEKS or _decline(scores):
        return
    level = median(scores)
    is_flat = mean(abs(score - level) <= 0.04 * level for score in scores) >= 0.8
    if (
        is_flat
        and scores[-1] >= 0.9 * min(level, 100)
        and level >= _LEAST_STALE
        and not 90 <= level <= 110
    ):
        cells = [facts.of(C1)[week] for week in recent]
        usual = human_size(round(median(cell.delivered_bytes for cell in cells)))
        start, is_reduced = own_monday(min(recent)), bool(cells[-1].status_row)
        size = (
            {"status": "reduced", "reduced_weekly": usual}
            if is_reduced
            else {"original_p95_weekly": usual}
        )
        yield Finding(
            list(recent),
            (100 - level) / 50 if level < 100 else 0.05,
            f"C1 is flat near {level:.1f}, so the baseline looks too "
            + ("high" if level < 100 else "low"),
            f"about {usual} a week, against {human_size(cells[-1].expected_bytes)} expected",
            facts.offer(STATUS if is_reduced else CORRECTIONS, {"start_date": str(start), **size}),
            advice="If this is its intended rate, adopt the row." * (level > 100),
            is_surplus=level > 100,
        )


@alert("Give its full week in baseline_overrides.csv, or run crawl_baseline.")
def no_baseline(facts: InstrumentFacts) -> Iterator[Finding]:
    """A correction of 0 says that nothing is expected, so only the automatic 0 is in question."""
    lacking = [
        cell
        for _, cell in sorted(facts.of(C3).items())
        if cell.reason == "no_baseline" and not cell.baseline_row
        if cell.delivered_bytes or cell.status_row
    ]
    if not lacking:
        return
    weeks = [cell.week for cell in lacking]
    sizes = [cell.delivered_bytes for cell in lacking if not cell.status_row]
    row = {}
    if sizes:  # A failed or reduced week says nothing of the full rate.
        row = {
            "start_date": str(own_monday(weeks[0])),
            "original_p95_weekly": human_size(p95(sizes)),
        }
    yield Finding(
        weeks,
        len(weeks) / 2,
        f"{'Delivers' if sizes else 'Has a status row'} with no baseline, so it is left out of C3",
        f"{facts.bytes_in(weeks)} delivered in {count(len(weeks), 'week')}",
        facts.offer(CORRECTIONS, row) if row else [],
    )


@alert("If it was renamed, add it to `path_overrides`. Then run crawl_baseline, and refresh.")
def missing_folder(facts: InstrumentFacts) -> Iterator[Finding]:
    """A folder that was renamed before the first baseline gives a baseline of 0."""
    cells = facts.of(C3).values()
    weeks = sorted(it.week for it in cells if it.reason == "no_baseline" and not it.baseline_row)
    if weeks and facts.has_no_folder and not delivers_elsewhere(facts.refdes):
        message = "Has no folder in the archive and no baseline, so it is left out of C1 and C3"
        evidence = "its folder is 404, or lists no year"
        yield Finding(weeks, len(weeks) / 2, message, evidence)


@alert("Have them renamed, or add a glob for them to `ignore`.", version=2)
def undated_files(facts: InstrumentFacts) -> Iterator[Finding]:
    if facts.undated:
        message = f"{count(len(facts.undated), 'file')} with no date in the name went uncounted"
        yield Finding(facts.weeks, 0.2, message, name_some(facts.undated, 3))


@alert("They count for the date in their names. Have them moved.")
def misfiled_files(facts: InstrumentFacts) -> Iterator[Finding]:
    if facts.misfiled:
        total = count(sum(row.misfiled for row in facts.misfiled), "file")
        days = name_some([row.day for row in facts.misfiled])
        message = f"{total} lay in another date's folder"
        yield Finding(facts.weeks, 0.1, message, f"dated {days}")


@alert("If these weeks went to the funder, restate them.", is_episode=True)
def late_data(facts: InstrumentFacts) -> Iterator[Finding]:
    late = {row.week: row for row in facts.late if row.after - row.before >= 1}
    for run in split_runs(late):
        yield Finding(
            run,
            min(sum(late[week].after - late[week].before for week in run) / 400, 1),
            f"Data for {count(len(run), 'week')} arrived after they were reported",
            "; ".join(f"{week}: {late[week].detail}" for week in run),
        )
