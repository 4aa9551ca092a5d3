"""Every alert rule, with its version and its advice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kpibook.audit import delivery_rules, science_rules
from kpibook.audit.findings import Dossier, Finding


@dataclass(frozen=True)
class AlertRule:
    find: Callable[[Dossier], Iterator[Finding]]
    version: int
    """Raise it when the rule's threshold or meaning changes."""
    is_episode: bool
    """An episode has a first week, and can recur. A condition just holds or does not."""
    advice: str


RULES = {
    rule.find.__name__: rule
    for rule in [
        AlertRule(
            delivery_rules.missing_folder,
            1,
            False,
            "If it was renamed, add it to `path_overrides`. Then run crawl_baseline, and refresh.",
        ),
        AlertRule(
            delivery_rules.stopped,
            1,
            True,
            "If it failed, add the status row. If not, find where its data went.",
        ),
        AlertRule(
            delivery_rules.hidden_outage,
            1,
            True,
            "Check Nereus. If it was down, add the status row.",
        ),
        AlertRule(
            delivery_rules.failed_but_delivering,
            1,
            True,
            "If it works again, give its status row an end_date.",
        ),
        AlertRule(
            delivery_rules.steady_decline,
            1,
            False,
            "Have the instrument looked at before it stops.",
        ),
        AlertRule(
            delivery_rules.stale_baseline,
            1,
            False,
            "If this is its intended rate, add the row. If not, the loss is real.",
        ),
        AlertRule(
            delivery_rules.no_baseline,
            1,
            False,
            "Give its full week in baseline_overrides.csv, or run crawl_baseline.",
        ),
        AlertRule(
            science_rules.digit_order,
            1,
            False,
            "Ask the store's keepers in which order its digits now are.",
        ),
        AlertRule(
            science_rules.store_stalled,
            2,
            True,
            "Tell the store's keepers. Until it catches up, C2 is blank.",
        ),
        AlertRule(
            science_rules.always_fails,
            1,
            False,
            "If the test's limits are wrong, add the row until they are mended.",
        ),
        AlertRule(
            science_rules.failing_qartod,
            1,
            False,
            "Either the sensor or the test's limits are wrong. Find out which.",
        ),
        AlertRule(
            science_rules.damaged_store,
            1,
            False,
            "Tell the store's keepers. Only weeks that it left sound were scored.",
        ),
        AlertRule(
            delivery_rules.undated_files,
            2,
            False,
            "Have them renamed, or add a glob for them to `ignore`.",
        ),
        AlertRule(
            delivery_rules.misfiled_files,
            1,
            False,
            "They count for the date in their names. Have them moved.",
        ),
        AlertRule(
            delivery_rules.late_data, 1, True, "If these weeks went to the funder, restate them."
        ),
    ]
}
