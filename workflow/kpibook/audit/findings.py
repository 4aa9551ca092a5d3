"""The alert rules. Each looks at one instrument, and says nothing of a healthy one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import mean, median
from typing import Any

from kpibook.config.curated import CORRECTIONS, OVERRIDES, STATUS
from kpibook.errors import count, name_some
from kpibook.metrics import GROSS_RANGE
from kpibook.scoring.science import count_present
from kpibook.tables import human_size
from kpibook.weeks import own_monday, split_runs

STRAY = 1.0
"""A week under this percent of the capacity holds stray bytes, not data."""
STEADY_WEEKS = 6
DAMAGE = {
    "torn": "its arrays differ in length",
    "time_jumps_back": "its time axis jumps back",
    "repeated_timestamps": "timestamps repeat",
    "nan_timestamps": "timestamps are NaN",
    "missing_chunks": "chunks are missing",
    "junk_flags": "flags are junk",
}


@dataclass
class History:
    """All that a report knows of one instrument. Cells and receipts are rows from `records`."""

    refdes: str
    cells: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By metric, then week."""
    flags: list[Any] = field(default_factory=list)
    damage: Sequence[str] = ()
    undated: list[str] = field(default_factory=list)
    misfiled: list[Any] = field(default_factory=list)
    late: list[Any] = field(default_factory=list)

    def of(self, metric: str) -> dict[str, Any]:
        return self.cells.get(metric, {})

    @property
    def weeks(self) -> list[str]:
        return sorted({week for cells in self.cells.values() for week in cells})

    def runs(self, metric: str, holds: Callable[[Any], object]) -> list[list[str]]:
        return split_runs(week for week, cell in self.of(metric).items() if holds(cell))

    def recent_scores(self) -> dict[str, float]:
        """The latest unbroken C1 scores, up to 13, that share a denominator and had data."""
        cells = self.of("technical")
        if not cells:
            return {}
        last = cells[max(cells)]
        runs = self.runs(
            "technical",
            lambda c: (
                c.reason == "measured"
                and c.value >= STRAY
                and c.expected_bytes == last.expected_bytes
            ),
        )
        weeks = runs[-1][-13:] if runs and runs[-1][-1] == last.week else []
        return {week: cells[week].value for week in weeks}


@dataclass(frozen=True)
class Finding:
    rule: str
    refdes: str
    weeks: list[str]
    weight: float
    """About how many instrument-weeks of score are at stake."""
    message: str
    evidence: str
    curated_file: str = ""
    curated_row: Mapping[str, str] = field(default_factory=dict)
    """Its cells, by column, but for refDes."""
    about: str = ""
    """Tells apart two findings of one rule on one instrument."""


def _is_silent(cell: Any) -> bool:
    return cell.computed is not None and cell.computed < STRAY


def _failed_row(history: History, run: list[str]) -> dict[str, str]:
    """A status row that covers exactly this run."""
    row = {"status": "failed", "start_date": str(own_monday(run[0]))}
    return row if run[-1] == history.weeks[-1] else row | {"end_date": run[-1]}


def _bytes_in(history: History, run: list[str]) -> str:
    return human_size(sum(history.of("retention")[week].delivered_bytes or 0 for week in run))


def stopped(history: History) -> Iterator[Finding]:
    for run in history.runs("technical", lambda c: c.reason == "measured" and _is_silent(c)):
        yield Finding(
            "stopped",
            history.refdes,
            run,
            len(run),
            f"Stopped for {count(len(run), 'week')}, with no status row that marks it failed",
            f"{_bytes_in(history, run)} delivered",
            STATUS,
            _failed_row(history, run),
        )


def hidden_outage(history: History) -> Iterator[Finding]:
    # A seismometer has no denominator, so it has no computed score and cannot match.
    for run in history.runs(
        "technical", lambda c: c.reason == "fixed" and c.value and _is_silent(c)
    ):
        cell = history.of("technical")[run[0]]
        yield Finding(
            "hidden_outage",
            history.refdes,
            run,
            len(run),
            f"A fixed score of {cell.value:g} hides {count(len(run), 'week')} with no data",
            f"{_bytes_in(history, run)} delivered; {cell.override_row}",
            STATUS,
            _failed_row(history, run),
        )


def failed_but_delivering(history: History) -> Iterator[Finding]:
    c1, c3 = history.of("technical"), history.of("retention")
    for run in history.runs(
        "technical",
        lambda c: c.reason == "failed" and c.week in c3 and (c3[c.week].computed or 0) >= 10,
    ):
        # The week in which an instrument fails has data up to the failure.
        before = c1.get(own_monday(run[0]).isoformat())
        if len(run) == 1 and not (before and before.reason == "failed"):
            continue
        yield Finding(
            "failed_but_delivering",
            history.refdes,
            run,
            len(run) / 2,
            f"Marked failed, yet delivered for {count(len(run), 'week')}",
            f"{_bytes_in(history, run)} delivered; {c1[run[0]].status_row}",
        )


def _decline(scores: list[float]) -> float:
    """The points lost over a fall that is spread across the weeks. A single step is not one."""
    steps = [after - before for before, after in pairwise(scores)]
    if len(scores) < STEADY_WEEKS or scores[-1] >= 95:
        return 0
    fall = scores[0] - scores[-1]
    is_steady = sum(step < 0 for step in steps) >= 0.75 * len(steps) and -min(steps) <= fall / 2
    return fall if fall >= 10 and is_steady else 0


def steady_decline(history: History) -> Iterator[Finding]:
    recent = history.recent_scores()
    scores = list(recent.values())
    if fall := _decline(scores):
        yield Finding(
            "steady_decline",
            history.refdes,
            list(recent),
            len(scores) * fall / 100,
            f"C1 fell steadily, from {scores[0]} to {scores[-1]}",
            "C1 by week: " + ", ".join(map(str, scores)),
        )


def stale_baseline(history: History) -> Iterator[Finding]:
    recent = history.recent_scores()
    scores = list(recent.values())
    if len(scores) < STEADY_WEEKS or _decline(scores):
        return
    level = median(scores)
    is_flat = mean(abs(score - level) <= 0.04 * level for score in scores) >= 0.8
    if is_flat and not 90 <= level <= 110:
        cells = [history.of("technical")[week] for week in recent]
        usual = human_size(round(median(cell.delivered_bytes for cell in cells)))
        start, is_reduced = own_monday(min(recent)), bool(cells[-1].status_row)
        size = (
            {"status": "reduced", "reduced_weekly": usual}
            if is_reduced
            else {"original_p95_weekly": usual}
        )
        yield Finding(
            "stale_baseline",
            history.refdes,
            list(recent),
            len(scores) * min(abs(100 - level), 50) / (200 if level < 100 else 800),
            f"C1 is flat near {level:.1f}, so the baseline looks too "
            + ("high" if level < 100 else "low"),
            f"about {usual} a week, against {human_size(cells[-1].expected_bytes)} expected",
            STATUS if is_reduced else CORRECTIONS,
            {"start_date": str(start), **size},
        )


def store_stalled(history: History) -> Iterator[Finding]:
    c3 = history.of("retention")
    for run in history.runs(
        "science",
        lambda c: (
            c.reason == "no_data"
            and not c.flags
            and c.week in c3
            and (c3[c.week].computed or 0) >= 10
        ),
    ):
        yield Finding(
            "store_stalled",
            history.refdes,
            run,
            len(run) / 2,
            f"Raw data flowed for {count(len(run), 'week')}, but the store has no record of them",
            f"{_bytes_in(history, run)} delivered",
        )


def always_fails(history: History) -> Iterator[Finding]:
    c2 = history.of("science")
    rows = [r for r in history.flags if r.test == GROSS_RANGE and count_present(r)]
    rows = [r for r in rows if r.week in c2 and c2[r.week].reason == "measured"]
    parameters = sorted({row.parameter for row in rows})
    for parameter in parameters:
        own = [row for row in rows if row.parameter == parameter]
        if len(own) >= 2 and all(row.flag_4 >= 0.99 * count_present(row) for row in own):
            weeks = sorted(row.week for row in own)
            yield Finding(
                "always_fails",
                history.refdes,
                weeks,
                len(weeks) / len(parameters),
                f"{parameter} fails gross range in every week",
                f"{sum(r.flag_4 for r in own):,} of {sum(map(count_present, own)):,} flags are 4",
                OVERRIDES,
                {"start_date": str(own_monday(weeks[0])), "pct_science": "exclude"},
                about=parameter,
            )


def failing_qartod(history: History) -> Iterator[Finding]:
    c2 = history.of("science")
    runs = history.runs("science", lambda c: c.reason == "measured" and c.value < 80)
    run = runs[-1] if runs and runs[-1][-1] == history.weeks[-1] else []
    if len(run) >= 3 and not any(always_fails(history)):
        scores = [c2[week].value for week in run]
        yield Finding(
            "failing_qartod",
            history.refdes,
            run,
            sum(100 - score for score in scores) / 200,
            f"C2 has been under 80 for {len(run)} weeks, and is now {scores[-1]}",
            "C2 by week: " + ", ".join(map(str, scores[-13:])),
        )


def damaged_store(history: History) -> Iterator[Finding]:
    if history.damage:
        words = "; ".join(DAMAGE[kind] for kind in history.damage)
        message = f"The store is damaged: {words}"
        yield Finding(
            "damaged_store", history.refdes, history.weeks, 0.5, message, " ".join(history.damage)
        )


def undated_files(history: History) -> Iterator[Finding]:
    if history.undated:
        message = f"{count(len(history.undated), 'file')} with no date in the name went uncounted"
        yield Finding(
            "undated_files",
            history.refdes,
            history.weeks,
            0.2,
            message,
            name_some(history.undated, 3),
        )


def misfiled_files(history: History) -> Iterator[Finding]:
    if history.misfiled:
        total = count(sum(row.misfiled for row in history.misfiled), "file")
        days = name_some([row.day for row in history.misfiled])
        message = f"{total} lay in another date's folder"
        yield Finding(
            "misfiled_files", history.refdes, history.weeks, 0.1, message, f"dated {days}"
        )


def late_data(history: History) -> Iterator[Finding]:
    late = {row.week: row for row in history.late if row.after - row.before >= 1}
    for run in split_runs(late):
        yield Finding(
            "late_data",
            history.refdes,
            run,
            min(sum(late[week].after - late[week].before for week in run) / 400, 1),
            f"Data for {count(len(run), 'week')} arrived after they were reported",
            "; ".join(f"{week}: {late[week].detail}" for week in run),
        )


@dataclass(frozen=True)
class Rule:
    find: Callable[[History], Iterator[Finding]]
    version: int
    """Raise it when the rule's threshold or meaning changes."""
    is_episode: bool
    """An episode has a first week, and can recur. A condition just holds or does not."""
    advice: str


RULES = {
    rule.find.__name__: rule
    for rule in [
        Rule(
            stopped, 1, True, "If it failed, add the status row. If not, find where its data went."
        ),
        Rule(hidden_outage, 1, True, "Check Nereus. If it was down, add the status row."),
        Rule(failed_but_delivering, 1, True, "If it works again, give its status row an end_date."),
        Rule(steady_decline, 1, False, "Have the instrument looked at before it stops."),
        Rule(
            stale_baseline,
            1,
            False,
            "If this is its intended rate, add the row. If not, the loss is real.",
        ),
        Rule(store_stalled, 1, True, "Tell the store's keepers. Until it catches up, C2 is blank."),
        Rule(
            always_fails,
            1,
            False,
            "If the test's limits are wrong, add the row until they are mended.",
        ),
        Rule(
            failing_qartod,
            1,
            False,
            "Either the sensor or the test's limits are wrong. Find out which.",
        ),
        Rule(
            damaged_store,
            1,
            False,
            "Tell the store's keepers. It was scored as far as it is sound.",
        ),
        Rule(undated_files, 1, False, "Have them renamed, or add a glob for them to `ignore`."),
        Rule(misfiled_files, 1, False, "They count for the date in their names. Have them moved."),
        Rule(late_data, 1, True, "If these weeks went to the funder, restate them."),
    ]
}
