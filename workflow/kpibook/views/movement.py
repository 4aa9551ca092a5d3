"""The sentences that stand beside a headline on every surface: what moved it, and its review."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from kpibook.errors import count
from kpibook.model import instruments
from kpibook.model.instruments import format_count, is_whole_node, join_words, node_of
from kpibook.record.document import name_title
from kpibook.record.report import Report
from kpibook.weeks import is_date


def name_period(name: str) -> str:
    """A name within a sentence, such as "FY2026 Q3" or "June 2026 (partial)"."""
    key, space, remark = name.partition(" ")
    return (key if is_date(key) else name_title(key)) + space + remark


def describe_movement(report: Report, metric: str) -> str:
    earlier, now = report.context["earlier"] or {}, report.summary[metric].reported
    return describe_change(earlier, metric, now)


def describe_restated(sent: float | None) -> str:
    return "" if sent is None else f"This restates the {sent:.1f}% that was sent."


def describe_change(earlier: Mapping[str, Any], metric: str, now: float | None) -> str:
    """A headline against the one before: the change, what was sent, and like for like."""
    if now is None or (was := earlier.get("reported", {}).get(metric)) is None:
        return ""
    when = f"{'the report of ' if is_date(earlier['name']) else ''}{name_period(earlier['name'])}"
    change = round(now, 1) - round(was, 1)
    text = f"{'Up' if change > 0 else 'Down'} from {was:.1f}%" if change else "Unchanged from"
    text += f" in {when}" if change else f" {when}"
    if (sent := earlier.get("sent", {}).get(metric)) is not None:
        text += f" (restated: {sent:.1f}% was sent)"
    split = earlier.get("like_for_like", {}).get(metric)
    if not (split and (split["left"] or split["joined"])):
        return f"{text}."
    if split["change_alike"] is None:
        return f"{text}, with no instrument in common."
    alike = round(split["change_alike"], 1)
    course = f"{'up' if alike > 0 else 'down'} {abs(alike):.1f}" if alike else "unchanged"
    is_same_way = (alike > 0, alike < 0) == (change > 0, change < 0)
    return f"{text}, {'and' if is_same_way else 'but'} {course} like for like."


def describe_movers(earlier: Mapping[str, Any] | None, everyone: Sequence[str]) -> str:
    """What "like for like" leaves aside, in any metric. It is empty if that is nothing."""
    splits, moves = (earlier or {}).get("like_for_like", {}).values(), []
    for verb in ("left", "joined"):
        if names := sorted({name for split in splits for name in split[verb].split()}):
            moves.append(f"{_name_movers(names, everyone)} that {verb}")
    return f"Like for like omits {', and '.join(moves)}." if moves else ""


def _name_movers(names: Sequence[str], everyone: Sequence[str]) -> str:
    """Count the nodes that moved with most of their instruments, and then the others."""
    nodes = {node_of(name): name for name in names}
    whole = [
        node
        for node in nodes
        if is_whole_node([name for name in names if node_of(name) == node], everyone)
    ]
    rest = sum(node_of(name) not in whole for name in names)
    others = [format_count(rest, "instrument")] if rest else []
    kinds = Counter(instruments.name_node_kind(nodes[node]) for node in whole)
    return join_words([*(format_count(size, kind) for kind, size in kinds.items()), *others])


def describe_review(figures: Mapping[str, Any]) -> str:
    """C2 as reviewed, from `review_headline`."""
    low, high = (f"{figures[side]:.1f}%" for side in ("low", "high"))
    text = f"As reviewed, C2 is {low if low == high else f'between {low} and {high}'}"
    text += ", if data flagged by OOI's staff count as failed."
    if unknown := figures["unknown"]:
        known, scores = figures["scores"] - unknown, count(figures["scores"], "weekly score")
        text += f" That covers {known:,} of {scores}, whose C2 is {figures['official']:.1f}%."
    return text
