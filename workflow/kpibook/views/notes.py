"""`kpi_notes.md`: the note for the funder, with every sentence from a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kpibook.model.metrics import C1, C2, C3, FIRST_METRICS, METRICS
from kpibook.record.report import Report
from kpibook.views.disclosures import NO_REASON, list_disclosures, name_period
from kpibook.views.losses import NO_CAUSE, LossGroup, gather_losses
from kpibook.weeks import is_date

MOST_WORDS = 299
"""It tells fewer incidents to stay within this. It never drops a disclosure."""
_MOST_LOSSES = 8


def draft_notes(built: Report) -> str:
    return _Note(built).write()


def list_unexplained(built: Report) -> list[str]:
    """The ids of the incidents that the note tells with no cause."""
    return [it.id for loss in _Note(built).told for it in loss.unexplained]


class _Note:
    def __init__(self, built: Report) -> None:
        self.built, self.disclosures = built, list_disclosures(built)
        self.told: dict[LossGroup, bool] = {}
        """Each loss, and whether it is told in full."""
        for number, (loss, in_full) in enumerate(self._list_wishes(gather_losses(built))):
            trial = self.told | {loss: in_full or self.told.get(loss, False)}
            fits = len(self.write(trial).split()) <= MOST_WORDS and len(trial) <= _MOST_LOSSES
            if (fits and (loss in self.told or not in_full)) or number < len(FIRST_METRICS):
                self.told = trial

    def _list_wishes(self, losses: Sequence[LossGroup]) -> Iterator[tuple[LossGroup, bool]]:
        """Each metric's costliest, the next of delivery, their dates, then the rest by cost."""
        technical, science, retention = (
            sorted(
                (it for it in losses if it.cost(metric) >= 0.05), key=lambda it: -it.cost(metric)
            )
            for metric in (C1, C2, C3)
        )
        # If room is short, a loss that the team has explained goes before one that it has not.
        following = sorted(
            [*technical[1:3], *retention[1:2]], key=lambda it: not it.is_acknowledged
        )
        leading = [*technical[:1], *science[:1], *retention[:1], *following]
        yield from ((it, False) for it in leading)
        yield from ((it, True) for it in leading)
        yield from ((it, False) for it in science[1:2])
        rest = sorted(losses, key=lambda it: -max(map(it.cost, METRICS)))
        yield from ((it, in_full) for in_full in (False, True) for it in rest)

    def write(self, told: Mapping[LossGroup, bool] | None = None) -> str:
        told, report = self.told if told is None else told, self.built.document
        place = "synthetic observatory" if report.synthetic else "Regional Cabled Array"
        name = {"all": "whole record"}.get(report.name, name_period(report.name))
        lines = [f"# Data availability: {place}, {'report of ' * is_date(name)}{name}"]
        lines += [f"**{mark}.**" for mark in report.marks]
        if any(it.lacks_cause for it in told):
            lines.append(
                f"**Before sending: {NO_CAUSE} means no recorded cause. "
                "Use `kpibook acknowledge`.**"
            )
        if any(NO_REASON in it for it in self.disclosures):
            lines.append("**Before sending: give each row in `config/` its reason.**")
        lines.append(
            f"Weeks of {report.weeks[0]} to {report.weeks[-1]}, each dated by the following "
            "Monday, as in the workbook."
        )
        lines.append("\n".join(map(self._state_figure, self.built.metrics)))
        if told:
            order = sorted(
                told,
                key=lambda it: (
                    it.incidents[0].kind,
                    -it.cost(C1),
                    -it.cost(C3),
                    -it.cost(C2),
                ),
            )
            lines += [
                "## Main losses, in points",
                "\n".join([*(it.tell(told[it]) for it in order), *self._sum_rest(told)]),
            ]
        if self.disclosures:
            lines += ["## Other effects", *self.disclosures]
        return "\n\n".join([*lines, f"Revision {report.revision}."]) + "\n"

    def _sum_rest(self, told: Iterable[LossGroup]) -> list[str]:
        rest = {
            METRICS[metric].code: 100 - row.unrounded - sum(it.cost(metric) for it in told)
            for metric, row in self.built.summary.items()
            if row.unrounded is not None
        }
        parts = [f"{code} -{points:.1f}" for code, points in rest.items() if points >= 0.05]
        return [f"- Others: {', '.join(parts)}."] * bool(parts)

    def _state_figure(self, metric: str) -> str:
        title, earlier = (
            f"{METRICS[metric].long_name} ({METRICS[metric].code})",
            self.built.context["earlier"],
        )
        if (now := self.built.summary[metric].reported) is None:
            return f"- **{title}: not scored**"
        text = f"- **{title}: {now:.1f}%**"
        if not earlier or (before := earlier["reported"].get(metric)) is None:
            return text
        was, is_now = round(before, 1), round(now, 1)
        move = "unchanged" if was == is_now else f"{'up' if is_now > was else 'down'} from {was}%"
        move += " (restated)" * (metric in earlier.get("sent", ()))
        since = name_period(earlier["name"])
        since = f"the report of {since}" if is_date(since) else since
        is_first = metric == next(iter(METRICS))
        return f"{text}, {move}" + f" {'from' if was == is_now else 'in'} {since}" * is_first
