"""The note's sentences about incidents. Those that are alike share one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from kpibook.model.instruments import (
    format_count,
    join_words,
    name_instruments,
    name_kind,
    name_site,
)
from kpibook.model.metrics import METRICS, QUALITY
from kpibook.record.report import Report
from kpibook.scoring.cells import STRAY
from kpibook.views.markdown import as_clause, escape

NO_CAUSE = "\u2020"
"""Marks a loss whose cause the team has yet to record."""
_NO_COMMON_DATES = "during the period"
_STATUS = {"failed": "failed", "reduced": "sampling less", "fixed": "a typed score"}


@dataclass(frozen=True, eq=False)
class LossGroup:
    incidents: list[Any]
    """Rows of `incidents.csv`."""
    built: Report

    def cost(self, metric: str) -> float:
        return float(sum(getattr(it, f"points_{metric}", 0) for it in self.incidents))

    @property
    def unexplained(self) -> list[Any]:
        return [it for it in self.incidents if not (it.cause or it.status)]

    @property
    def is_acknowledged(self) -> bool:
        return any(it.acknowledged == "true" for it in self.incidents)

    @property
    def lacks_cause(self) -> bool:
        return bool(self.unexplained)

    def tell(self, in_full: bool) -> str:
        """In full, it also dates each of several incidents."""
        names = sorted({name for it in self.incidents for name in it.instruments.split()})
        who = name_instruments(names, self.built.instruments)
        if self._is_counted:
            who = format_count(len(names), "failed instrument")
        when = self._say_when(self.incidents)
        text = f"{who[0].upper()}{who[1:]} {self._say_level(when)}"
        if in_full and (details := self._list_details()):
            text += f", including {join_words(details)}"
        mark = NO_CAUSE * self.lacks_cause
        return f"- {text} ({self._say_cost()}).{mark} {self._say_cause()}".strip()

    @property
    def _is_counted(self) -> bool:
        return self.incidents[0].status == "failed" and len(self.incidents) > 2

    def _say_level(self, when: str) -> str:
        # A loss of one week must not count for as much as one of many.
        weights = [find_cost(it) / max(100 - it.typical, 1) for it in self.incidents]
        level, first = fmean([it.typical for it in self.incidents], weights), self.incidents[0]
        if first.kind == QUALITY:
            return f"passed about {level:.0f}% of checks {when}"
        if level < STRAY and when.startswith("from"):  # Its first and last weeks had some data.
            return "stopped in" + when.removeprefix("from").replace(" until", ", and was back in")
        if level < STRAY:
            part = "for some or all of the period"
            return f"delivered nothing {part if when == _NO_COMMON_DATES else when}"
        if not self.incidents[1:] and first.latest < 0.7 * level:
            return f"declined {when}, to {first.latest:.0f}%"
        return f"delivered about {level:.0f}% {when}"

    def _say_when(self, incidents: Sequence[Any]) -> str:
        first, last = min(it.first_week for it in incidents), max(it.last_week for it in incidents)
        is_dated = all(it.start_known_to and it.first_week == first for it in incidents)
        has_begun = all(it.first_week <= self.built.scored_weeks[0] for it in incidents)
        backs = {it.back_week for it in incidents}
        if is_dated and first == last:
            return f"in the week of {first}"
        start = f"from the week of {first} " * is_dated
        if len(backs) == 1 and "" not in backs and (is_dated or has_begun):
            return f"{start}until {'that' if start else 'the week'} of {min(backs)}"
        if all(it.last_week >= self.built.scored_weeks[-1] for it in incidents) and (
            is_dated or has_begun
        ):
            return start.strip() or "throughout"
        if len(incidents) == 1:
            return f"in the weeks of {first} to {last}"
        return _NO_COMMON_DATES

    def _list_details(self) -> list[str]:
        """Of many failures with no dates in common, those that began within the period."""
        if not self._is_counted or self._say_when(self.incidents) != _NO_COMMON_DATES:
            return []
        details: list[str] = []
        for it in sorted(self.incidents, key=lambda it: it.first_week):
            name = it.instruments.split()[0]
            if it.first_week > self.built.scored_weeks[0] and it.start_known_to:
                which, of = format_count(1, name_kind(name)), "that" if details else "the week"
                details.append(f"{which} at {name_site(name)} from {of} of {it.first_week}")
        return details

    def _say_cost(self) -> str:
        codes: dict[str, list[str]] = defaultdict(list)
        for metric in METRICS:
            if self.cost(metric) >= 0.05:
                codes[f"{self.cost(metric):.1f}"].append(METRICS[metric].code)
        return ", ".join(f"{join_words(found)} -{points}" for points, found in codes.items())

    def _say_cause(self) -> str:
        first = self.incidents[0]
        causes = (escape(as_clause(it.cause)) for it in self.incidents if it.cause)
        words = "; ".join(dict.fromkeys(causes))
        if self.is_acknowledged or not first.status:
            is_partly = self.lacks_cause or len({it.cause for it in self.incidents}) > 1
            return f"Cause{'s include' if is_partly else ''}: {words}." * bool(words)
        if self._is_counted:
            return f"On record: {words}." * bool(words)
        return f"Recorded as {_STATUS[first.status]}{f': {words}' * bool(words)}."


def find_cost(incident: Any) -> float:
    """The most points that an incident took off any metric."""
    return float(max(getattr(incident, f"points_{name}", 0) for name in METRICS))


def gather_losses(built: Report) -> list[LossGroup]:
    """Failures with one note go together, and so do other losses of one kind of instrument."""
    groups: dict[tuple[object, ...], list[Any]] = defaultdict(list)
    for incident in built.incident_rows:
        if find_cost(incident) < 0.05:
            continue
        names = incident.instruments.split()
        alike = incident.id if names[1:] or incident.typical < STRAY else name_kind(names[0])
        status, note = incident.status, incident.cause if incident.status else ""
        groups[incident.kind, status, note, status == "failed" or alike].append(incident)
    return [LossGroup(it, built) for it in groups.values()]
