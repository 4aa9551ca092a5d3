"""The note for the funder. This chooses and words the losses that it tells."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from kpibook.incidents.wording import (
    STATUS_WORDS,
    describe_course,
    is_current,
    is_silent,
    read_scores,
)
from kpibook.model import instruments
from kpibook.model.instruments import format_count, join_words
from kpibook.model.metrics import C1, C2, C3, FIRST_METRICS, METRICS, QUALITY
from kpibook.record.report import Report
from kpibook.scoring.cells import LOSS, STRAY
from kpibook.views import disclosures
from kpibook.views.html import as_clause, render, upper_first
from kpibook.weeks import Window

MOST_WORDS = 299
"""The note tells fewer incidents to stay within this. It never drops a disclosure."""
NO_CAUSE = "No cause is recorded."
_MOST_LOSSES = 8
_NO_COMMON_DATES = "during the period"


@dataclass(frozen=True, eq=False)
class LossGroup:
    """Incidents that are alike, and so share one sentence."""

    incidents: list[Any]
    """Rows of `incidents.csv`."""
    report: Report

    def cost(self, metric: str) -> float:
        return float(sum(getattr(row, f"points_{metric}", 0) for row in self.incidents))

    @property
    def unexplained(self) -> list[str]:
        return [row.id for row in self.incidents if not (row.cause or row.status)]

    @property
    def is_acknowledged(self) -> bool:
        return any(row.acknowledged == "true" for row in self.incidents)

    @property
    def _is_counted(self) -> bool:
        return self.incidents[0].status == "failed" and len(self.incidents) > 2

    def say_what(self, in_full: bool) -> str:
        """Who lost what, and when. In full, this also dates each of several failures."""
        names = sorted({name for row in self.incidents for name in row.instruments.split()})
        who = instruments.name_instruments(names, self.report.instruments)
        if self._is_counted:
            who = format_count(len(names), "failed instrument")
        text = f"{upper_first(who)} {self._say_level(when := self._say_when())}"
        has_details = in_full and self._is_counted and when == _NO_COMMON_DATES
        details = self._list_new_failures() if has_details else []
        return f"{text}, including {join_words(details)}" if details else text

    def _say_level(self, when: str) -> str:
        rows, kind = self.incidents, self.incidents[0].kind
        scores = {row.id + name: own for row in rows for name, own in read_scores(row).items()}
        is_over = len(rows) > 1 or not is_current(rows[0])
        if kind != QUALITY and is_silent(scores, is_over):
            if when.startswith("from"):  # Its first and last weeks had some data.
                return "stopped in" + when.removeprefix("from").replace(
                    " until", ", and came back in"
                )
            when = "for some or all of the period" if when == _NO_COMMON_DATES else when
        elif when.startswith("from") and rows[0].first_week < self.report.scored_weeks[0]:
            # The level is that of this report's weeks alone.
            low = f"since {rows[0].first_week}" if is_current(rows[0]) else when
            return f"{describe_course(kind, scores, is_over)}, low {low}"
        return f"{describe_course(kind, scores, is_over)} {when}".removesuffix(
            f" {_NO_COMMON_DATES}"
        )

    def _say_when(self) -> str:
        rows, weeks = self.incidents, self.report.scored_weeks
        first, last = min(row.first_week for row in rows), max(row.last_week for row in rows)
        is_dated = all(row.start_known_to and row.first_week == first for row in rows)
        start_together = is_dated or all(row.first_week <= weeks[0] for row in rows)
        backs = {row.back_week for row in rows}
        if is_dated and first == last:
            return f"in the week to {first}"
        start = f"from the week to {first}"
        if start_together and len(backs) == 1 and "" < (back := backs.pop()) <= weeks[-1]:
            return f"{start} until the week to {back}" if is_dated else f"until the week to {back}"
        if start_together and all(row.last_week >= weeks[-1] for row in rows):
            return start if is_dated else "throughout"
        return f"in the weeks ending {first} to {last}" if len(rows) == 1 else _NO_COMMON_DATES

    def _list_new_failures(self) -> list[str]:
        """The failures that began within the period."""
        details: list[str] = []
        for row in sorted(self.incidents, key=lambda row: row.first_week):
            name = row.instruments.split()[0]
            if row.first_week > self.report.scored_weeks[0] and row.start_known_to:
                kind, site = instruments.name_kind(name), instruments.locate(name)
                when = f"({'' if details else 'from the week to '}{row.first_week})"
                details.append(f"{format_count(1, kind)} {site} {when}")
        return details

    def say_cost(self) -> str:
        points = {name: f"{self.cost(name):.1f}" for name in METRICS if self.cost(name) >= 0.05}
        return ", ".join(f"{codes} -{lost}" for lost, codes in disclosures.group_metrics(points))

    def say_cause(self) -> str:
        status, causes = self.incidents[0].status, [row.cause for row in self.incidents]
        words = "; ".join(dict.fromkeys(as_clause(cause) for cause in causes if cause))
        if self.is_acknowledged or not status:
            opening = "Causes include" if self.unexplained or len({*causes}) > 1 else "Cause"
        elif self._is_counted:
            opening = "On record"
        else:
            return f"Recorded as {STATUS_WORDS[status]}{f': {words}' if words else ''}."
        return f"{opening}: {words}." if words else ""


def format_points(lost: float) -> str:
    """A loss as a table shows it. One that would round to nothing is left blank."""
    return f"\u2212{lost:.1f}" if lost >= 0.05 else ""


def find_cost(incident: Any) -> float:
    """The most points that an incident took off any metric."""
    return float(max(getattr(incident, f"points_{name}", 0) for name in METRICS))


@dataclass(frozen=True)
class Note:
    """The note's sentences as plain text, which `kpi_notes.md`, the page and the slide lay out."""

    report: Report
    remarks: dict[str, list[str]]
    """By metric, the sentences that follow its figure."""
    effects: list[str]
    told: Mapping[LossGroup, bool]
    """Each loss that there is room for, with whether it is told in full."""

    @property
    def subject(self) -> str:
        is_synthetic = self.report.document.synthetic
        return "Synthetic observatory" if is_synthetic else "OOI Regional Cabled Array"

    @property
    def span(self) -> str:
        weeks, scored = self.report.document.weeks, self.report.scored_weeks
        days = f"{Window.of(scored).start} to {Window.of(scored).end}"
        days += f" ({len(scored)} of {len(weeks)} weeks)" if len(scored) < len(weeks) else ""
        return f"{days}, in weeks dated by the Monday after them."

    @property
    def losses(self) -> dict[LossGroup, str]:
        """Each loss with its sentence: those of delivery first, and the costliest first."""

        def rank(loss: LossGroup) -> tuple[Any, ...]:
            return loss.incidents[0].kind, *(-loss.cost(metric) for metric in (C1, C3, C2))

        return {loss: loss.say_what(self.told[loss]) for loss in sorted(self.told, key=rank)}

    def find_rest(self, shown: Collection[LossGroup]) -> dict[str, float]:
        """By metric, the points that went to anything but these losses."""
        return {
            metric: 100 - row.unrounded - sum(loss.cost(metric) for loss in shown)
            for metric, row in self.report.summary.items()
            if row.unrounded is not None
        }

    @property
    def markdown(self) -> str:
        return render("kpi_notes.md", note=self, NO_REASON=disclosures.NO_REASON).text + "\n"


def list_unexplained(report: Report) -> list[str]:
    """The ids of the incidents that the note tells with no cause."""
    return [incident for loss in fit_note(report).told for incident in loss.unexplained]


@lru_cache(maxsize=1)
def fit_note(report: Report) -> Note:
    """The note, with as many losses as it has room for."""
    remarks = {metric: disclosures.list_remarks(report, metric) for metric in report.metrics}
    note = Note(report, remarks, disclosures.list_disclosures(report), {})
    for number, (loss, in_full) in enumerate(_list_wishes(_group_losses(report))):
        trial = replace(note, told={**note.told, loss: in_full or note.told.get(loss, False)})
        may_add = len(trial.told) <= _MOST_LOSSES and (loss in note.told or not in_full)
        if number < len(FIRST_METRICS) or (may_add and len(trial.markdown.split()) <= MOST_WORDS):
            note = trial
    return note


def _group_losses(report: Report) -> list[LossGroup]:
    """Failures with one note go together, and so do other losses of one kind of instrument."""
    groups: dict[tuple[object, ...], list[Any]] = defaultdict(list)
    for row in report.incident_rows:
        if find_cost(row) >= 0.05:
            names, note = row.instruments.split(), row.cause if row.status else ""
            alike = row.id if names[1:] or row.typical < STRAY else instruments.name_kind(names[0])
            key = row.kind, row.status, note, row.lowest < LOSS, row.status == "failed" or alike
            groups[key].append(row)
    return [LossGroup(incidents, report) for incidents in groups.values()]


def _list_wishes(losses: Sequence[LossGroup]) -> Iterator[tuple[LossGroup, bool]]:
    """Each metric's costliest loss, the next of delivery, their dates, then the rest by cost."""

    def rank(metric: str) -> list[LossGroup]:
        costly = (loss for loss in losses if loss.cost(metric) >= 0.05)
        return sorted(costly, key=lambda loss: -loss.cost(metric))

    technical, science, retention = rank(C1), rank(C2), rank(C3)
    # If room is short, a loss that the team has explained goes before one that it has not.
    following = sorted(technical[1:3] + retention[1:2], key=lambda loss: not loss.is_acknowledged)
    leading = [*technical[:1], *science[:1], *retention[:1], *following]
    yield from ((loss, in_full) for in_full in (False, True) for loss in leading)
    yield from ((loss, False) for loss in science[1:2])
    rest = sorted(losses, key=lambda loss: -max(map(loss.cost, METRICS)))
    yield from ((loss, in_full) for in_full in (False, True) for loss in rest)
