"""The record of what went to the funder."""

import uuid
from collections.abc import Collection, Mapping
from datetime import date
from fractions import Fraction

from pydantic import BaseModel, Field

from kpibook.model.metrics import FUNDER_METRICS


class Sent(BaseModel):
    revision: str | None = None
    """The revision that was sent. For a workbook, one that has the same figures, if any does."""
    from_workbook: bool = False
    figures: dict[str, dict[str, float | None]] = {}
    """The figures in percent, by metric and by the date of the column. A blank cell is None."""
    averages: dict[str, float | None] = {}
    basis: list[str] = []
    """With no revision, the reports that give most of the figures, as NAME/REVISION."""

    def weekly(self, metric: str) -> dict[str, Fraction]:
        own, extra = self.figures.get(metric, {}), self.list_extra(metric)
        return {
            day: Fraction(str(figure))
            for day, figure in own.items()
            if figure is not None and day not in extra
        }

    def list_extra(self, metric: str) -> list[str]:
        """The dates of the columns that are no week's label."""
        return [day for day in self.figures.get(metric, {}) if date.fromisoformat(day).weekday()]

    def explain_average(self, metric: str) -> str | None:
        """The cause, if the average that was sent is not the mean of the weekly figures."""
        average, cells = self.averages.get(metric), list(self.figures.get(metric, {}).values())
        filled = [cell for cell in cells if cell is not None]
        if average is None or _is_mean(average, self.weekly(metric).values()):
            return None
        if _is_mean(average, filled):
            return "extra_column"
        return "blank_column" if _is_mean(average, [cell or 0 for cell in cells]) else "unknown"

    def is_sound(self, metric: str) -> bool:
        """Whether a metric's average follows from the figures that were filled in."""
        return self.explain_average(metric) in (None, "extra_column")

    def has_average(self, metric: str, reported: float | None) -> bool:
        return self.is_sound(metric) and _is_mean(reported or 0, self.weekly(metric).values())

    def count_given(self, means: Mapping[str, Mapping[str, Fraction]]) -> int:
        """How many of the weekly figures these weekly means give."""
        return sum(
            week in means[metric] and round(means[metric][week]) == figure
            for metric in FUNDER_METRICS
            for week, figure in self.weekly(metric).items()
        )

    @property
    def size(self) -> int:
        return sum(len(self.weekly(metric)) for metric in FUNDER_METRICS)

    def is_given_by(self, means: Mapping[str, Mapping[str, Fraction]]) -> bool:
        """Whether a report with these weekly means has nothing to restate."""
        is_same = (
            self.count_given(means) == self.size == sum(len(means[name]) for name in FUNDER_METRICS)
        )
        return is_same and all(map(self.is_sound, FUNDER_METRICS))


def _is_mean(average: float, values: Collection[float | Fraction]) -> bool:
    return abs(average * len(values) - sum(map(float, values))) < 1e-4


class Sending(Sent):
    """A record in the manifest. One that is withdrawn stays, and no longer counts."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    name: str
    recorded_at: str | None = None
    """The time is None for a mark that was made under version 1 of the manifest."""
    withdrawn_at: str | None = None
    workbook_sha256: str | None = None

    @property
    def sent(self) -> Sent:
        return Sent(**self.model_dump(include=set(Sent.model_fields)))

    def __str__(self) -> str:
        if self.from_workbook:
            return f"the workbook's figures for {self.name}, recorded at {self.recorded_at}"
        return f"{self.name}/{self.revision} as sent"
