"""Runs of loss in weekly scores, and which of them fell together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median, median_high

from kpibook.scoring.cells import LOSS, STRAY
from kpibook.weeks import own_monday, weeks_between

_RECOVERED = 90
_PART_WEEK = 95
_STRAGGLING_WEEKS = 2
STEP, _STEP_WEEKS = 10, 3
"""A fall of over this many points that lasts this many weeks is a loss, even above `LOSS`."""


@dataclass(frozen=True)
class Run:
    refdes: str
    scores: Mapping[str, float]
    """Its scores by week, in order. Blank weeks are left out, and do not end the run."""
    is_start_seen: bool
    """Whether the record holds an earlier week that was no loss."""
    recovered: str | None
    """The first good week after the run."""
    is_cut: bool = False
    """Whether the run ended only because a deeper loss began, such as that of its whole node."""
    limit: float = LOSS
    """The score under which a week is a loss. It is higher for a step."""

    @property
    def first(self) -> str:
        return next(iter(self.scores))

    @property
    def last(self) -> str:
        return max(self.scores)

    def list_falls(self) -> list[str]:
        """The weeks in which the score went under `LOSS`, or lost over half of what it had left."""
        weeks, scores = list(self.scores), list(self.scores.values())
        before = [100.0 if self.is_start_seen or scores[0] < STRAY else 0.0, *scores]
        return [
            week
            for week, now, was in zip(weeks, scores, before, strict=False)
            if now < LOSS <= was or now < min(was / 2, was - 25)
        ]

    def split(self, week: str) -> tuple["Run", "Run"]:
        earlier = {label: score for label, score in self.scores.items() if label < week}
        later = {label: score for label, score in self.scores.items() if label >= week}
        cut = replace(self, scores=earlier, recovered=None, is_cut=True)
        return cut, replace(self, scores=later, is_start_seen=True)


def find_runs(refdes: str, by_week: Mapping[str, float]) -> list[Run]:
    """A run ends with two good weeks in a row, or with one that is the last so far."""
    weeks, scores, runs, place = list(by_week), list(by_week.values()), [], 0
    while place < len(weeks):
        if scores[place] >= LOSS:
            place += 1
            continue
        start = place - 1 if _has_part_week(weeks, scores, place) else place
        # An instrument that is always at 85 has recovered when it is back there.
        usual = median(scores[max(start - 4, 0) : start] or [100])
        good = max(min(_RECOVERED, usual - 2), LOSS)
        while place < len(weeks) and (
            scores[place] < good or min(scores[place + 1 : place + 2], default=100) < LOSS
        ):
            place += 1
        low = dict(zip(weeks[start:place], scores[start:place], strict=True))
        runs.append(Run(refdes, low, start > 0, next(iter(weeks[place:]), None)))
    return runs


def find_steps(refdes: str, by_week: Mapping[str, float], runs: Sequence[Run]) -> list[Run]:
    """Lasting falls from the level of the four weeks before, among the weeks outside `runs`.

    A step ends as a run does, once half of `STEP` is regained.
    """
    weeks = [week for week in by_week if not any(run.first <= week <= run.last for run in runs)]
    scores, steps, place = [by_week[week] for week in weeks], [], 4
    while place + _STEP_WEEKS <= len(weeks):
        start, limit = place, median(scores[place - 4 : place]) - STEP
        place += 1
        last = start + _STEP_WEEKS - 1
        has_fallen = max(scores[start : last + 1]) < limit
        if not has_fallen or any(weeks[start] < run.first < weeks[last] for run in runs):
            continue
        while place < len(weeks) and (
            scores[place] < limit + STEP / 2
            or min(scores[place + 1 : place + 2], default=100) < limit
        ):
            place += 1
        low = dict(zip(weeks[start:place], scores[start:place], strict=True))
        after = next((week for week in by_week if week > weeks[place - 1]), None)
        is_cut = after is not None and after not in weeks
        steps.append(Run(refdes, low, True, None if is_cut else after, is_cut, limit))
    return steps


def _has_part_week(weeks: Sequence[str], scores: Sequence[float], place: int) -> bool:
    """Whether the loss began late in the week before, which then stays above `LOSS`."""
    if place < 2 or str(own_monday(weeks[place])) != weeks[place - 1]:
        return False
    return scores[place - 1] < min(_PART_WEEK, scores[place - 2] - 5)


def group_runs(runs: Sequence[Run]) -> list[list[Run]]:
    """Of one node's runs, those that fall in the same week make one group. Steps stay apart."""
    left, steps = [run for run in runs if run.limit == LOSS], defaultdict(list)
    for run in runs:
        if run.limit != LOSS:
            steps[run.first].append(run)
    groups = [group for members in steps.values() for group in _part_stragglers(members)]
    while True:
        falling: dict[str, list[Run]] = defaultdict(list)
        for run in left:
            for week in run.list_falls():
                falling[week].append(run)
        week = max(sorted(falling), key=lambda label: len(falling[label]), default="")
        if len(falling.get(week, ())) < 2:
            return [*groups, *([run] for run in left)]
        left, members = [run for run in left if run not in falling[week]], []
        for run in falling[week]:
            if run.first < str(own_monday(week)):  # The instrument had troubles of its own before.
                earlier, run = run.split(week)
                left.append(earlier)
            members.append(run)
        if 2 * sum(run.first < week for run in members) < len(members):
            # One member's slightly short week before does not date the fall of them all.
            members = [
                run.split(week)[1] if run.scores[run.first] >= LOSS else run for run in members
            ]
        groups += _part_stragglers(members)


def _part_stragglers(members: list[Run]) -> list[list[Run]]:
    """An instrument that stays down well after most have come back has an incident of its own."""
    ends = [run.last for run in members if run.recovered]
    if 2 * len(ends) < len(members):
        return [members]
    usual = median_high(sorted(ends)[: (len(members) + 1) // 2])
    late = [run for run in members if len(weeks_between(usual, run.last)) > _STRAGGLING_WEEKS + 1]
    return [[run for run in members if run not in late], *([run] for run in late)]
