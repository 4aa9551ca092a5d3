"""The alert rules that look at one instrument. Each says nothing of a healthy one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, takewhile
from statistics import mean, median
from typing import Any, NamedTuple

from kpibook.audit.findings import Finding, InstrumentFacts, Offer, format_range
from kpibook.config.rows import CORRECTIONS, EXCLUDE, OVERRIDES, STATUS, Terms, Values
from kpibook.errors import count, name_some
from kpibook.model.instruments import delivers_elsewhere
from kpibook.model.metrics import C1, C2, C3, DELIVERY, GROSS_RANGE, KINDS
from kpibook.model.tables import human_size
from kpibook.scoring.cells import FLOWING, STRAY
from kpibook.scoring.delivery import p95
from kpibook.scoring.science import count_present
from kpibook.scoring.verdicts import SIBLINGS, at_most, hides_loss
from kpibook.sources import MUSTANG
from kpibook.weeks import WEEK, own_monday, split_runs, week_of

_STEADY_WEEKS = 6
_LEAST_STALE = 70
"""A level under this is a loss until somebody says otherwise, and no baseline is offered."""
_GOOD_C2 = 90
_DAMAGE = {
    "torn": "its arrays differ in length",
    "time_jumps_back": "its time axis jumps back",
    "repeated_timestamps": "timestamps repeat",
    "nan_timestamps": "timestamps are NaN or infinite",
    "missing_chunks": "chunks are missing",
    "junk_flags": "flags are junk",
}
_ABSENT = ("FAILED", "NOT_DEPLOYED", "RECOVERED")
"""To Nereus, a recovered instrument is one that has been taken out of the sea."""
_METHODS = {SIBLINGS: "against the other hydrophones", MUSTANG.name: "by EarthScope"}


class AlertRule(NamedTuple):
    find: Callable[[InstrumentFacts], Iterator[Finding]]
    advice: str
    is_episode: bool
    """An episode has a first week, and can recur. A condition just holds or does not."""
    version: int
    """Raise the version when the rule's threshold or meaning changes."""


RULES: dict[str, AlertRule] = {}


def alert(advice: str, *, is_episode: bool = False, version: int = 1) -> Callable[..., AlertRule]:
    """Make a function an alert rule of that name."""
    return lambda find: RULES.setdefault(
        find.__name__, AlertRule(find, advice, is_episode, version)
    )


# Raw files.


def _is_part_week(first: float, later: Sequence[float]) -> bool:
    """Whether an instrument's first week is short of those that follow, as it began midweek."""
    return first < 0.95 * median(later[:3])


@alert("If it works again, end its failed status.", is_episode=True, version=2)
def failed_but_delivering(facts: InstrumentFacts) -> Iterator[Finding]:
    failed = {week for week, cell in facts.of(C1).items() if cell.reason == "failed"}
    for run in facts.runs(C3, lambda cell: cell.week in failed and (cell.computed or 0) >= FLOWING):
        if len(run) == 1 and str(own_monday(run[0])) not in failed:
            continue  # The week in which an instrument fails has data up to the failure.
        scores = [cell.computed for week, cell in sorted(facts.of(C3).items()) if week >= run[0]]
        # The week of a repair stays failed, or its first days would be a loss.
        is_back = run[-1] == max(failed) and facts.terms(str(own_monday(run[0]))).failed
        if is_back and _is_part_week(scores[0], [min(s, 100) for s in scores[1:] if s] or [100]):
            run = run[1:]
        if not run:
            continue
        end = own_monday(run[0])
        offers = facts.offer_end(facts.terms(run[0]).status, end, {"status": "failed"})
        has_stopped_again = max(failed) > run[-1]
        message = f"Marked failed, yet delivered for {count(len(run), 'week')}, from {end}"
        evidence = f"{facts.bytes_in(run)} delivered; {facts.of(C1)[run[0]].status_row}"
        advice = f"If it works again, end its failed status on {end}."
        offers = [] if has_stopped_again else offers
        yield Finding(run, len(run) / 2, message, evidence, offers, advice=advice)


def _list_recent(facts: InstrumentFacts) -> tuple[list[str], list[float]]:
    """The latest unbroken C1 weeks, up to 13, that share a denominator and had data, and scores."""
    c1, weeks = facts.of(C1), []
    if c1 and (expected := c1[max(c1)].expected_bytes):
        alike = (cell for cell in c1.values() if cell.expected_bytes == expected)
        runs = split_runs(c.week for c in alike if c.reason == "measured" and c.value >= STRAY)
        weeks = runs[-1][-13:] if runs and runs[-1][-1] == max(c1) else []
    return weeks, [c1[week].value for week in weeks]


def _measure_decline(scores: list[float]) -> float:
    """The points lost over a fall that is spread across the weeks. A single step is not one.

    It must fall in three weeks out of four, and no week may make over half of the fall.
    """
    if len(scores) < _STEADY_WEEKS or scores[-1] >= 95:
        return 0
    fall, steps = scores[0] - scores[-1], [after - before for before, after in pairwise(scores)]
    is_steady = sum(step < 0 for step in steps) >= 0.75 * len(steps) and -min(steps) <= fall / 2
    return fall if fall >= 10 and is_steady else 0


@alert("Have the instrument looked at before it stops.")
def steady_decline(facts: InstrumentFacts) -> Iterator[Finding]:
    weeks, scores = _list_recent(facts)
    if fall := _measure_decline(scores):
        message = f"Delivery fell steadily, from {scores[0]:.0f}% to {scores[-1]:.0f}%"
        evidence = "C1 by week: " + ", ".join(map(str, scores))
        levels = dict(zip(weeks, scores, strict=True))
        yield Finding(weeks, fall / 50, message, evidence, scores=levels)


@alert("If this is its intended rate, adopt it. If not, the loss is real.", version=2)
def stale_baseline(facts: InstrumentFacts) -> Iterator[Finding]:
    """C1 is flat if four fifths of its recent weeks are within 4% of their median.

    The last week must not have fallen away.
    """
    weeks, scores = _list_recent(facts)
    if len(scores) < _STEADY_WEEKS or _measure_decline(scores):
        return
    level, last = median(scores), facts.of(C1)[weeks[-1]]
    is_flat = mean(abs(score - level) <= 0.04 * level for score in scores) >= 0.8
    is_stale = level >= _LEAST_STALE and not 90 <= level <= 110
    if not (is_flat and is_stale and scores[-1] >= 0.9 * min(level, 100)):
        return
    usual = human_size(round(median(facts.of(C1)[week].delivered_bytes for week in weeks)))
    offers = facts.offer(CORRECTIONS, weeks[0], {"original_p95_weekly": usual})
    if last.status_row:
        offers = facts.offer(STATUS, weeks[0], {"status": "reduced", "reduced_weekly": usual})
    message = f"Delivers a steady {level:.0f}%, so its full rate may be set too"
    evidence = f"about {usual} a week, against {human_size(last.expected_bytes)} expected"
    if level < 100:
        yield Finding(weeks, (100 - level) / 50, f"{message} high", evidence, offers)
    else:
        advice = "If this is its intended rate, adopt it."
        yield Finding(
            weeks, 0.05, f"{message} low", evidence, offers, advice=advice, is_surplus=True
        )


def _list_without_baseline(facts: InstrumentFacts) -> list[Any]:
    """A correction of 0 says that nothing is expected, so only the automatic 0 is in question."""
    cells = (cell for _, cell in sorted(facts.of(C3).items()))
    return [cell for cell in cells if cell.reason == "no_baseline" and not cell.baseline_row]


def _is_arrival(facts: InstrumentFacts, first: Any) -> bool:
    """Whether a cell is of the part week in which an instrument began to deliver."""
    cells = sorted(facts.of(C3).items())
    if first.status_row or any(cell.delivered_bytes for week, cell in cells if week < first.week):
        return False
    later = [c.delivered_bytes for week, c in cells if week > first.week and c.delivered_bytes]
    if later:
        return _is_part_week(first.delivered_bytes, later)
    return first.week == facts.weeks[-1] and (first.days_with_data or 7) < 7


@alert("Give its full rate in baseline_overrides.csv, or run crawl_baseline.")
def no_baseline(facts: InstrumentFacts) -> Iterator[Finding]:
    cells = [c for c in _list_without_baseline(facts) if c.delivered_bytes or c.status_row]
    if cells and _is_arrival(facts, cells[0]):
        cells = cells[1:]  # That week keeps no baseline, or its first days would be a loss.
    if weeks := [cell.week for cell in cells]:
        state, offers = "Is marked failed or reduced", []
        # A failed or reduced week says nothing of the full rate.
        if sizes := [cell.delivered_bytes for cell in cells if not cell.status_row]:
            row = {"original_p95_weekly": human_size(p95(sizes))}
            state, offers = "Delivers", facts.offer(CORRECTIONS, weeks[0], row)
        message = f"{state}, but its full rate is not known, so it is left out of C3"
        evidence = f"{facts.bytes_in(weeks)} delivered in {count(len(weeks), 'week')}"
        yield Finding(weeks, len(weeks) / 2, message, evidence, offers)


@alert("If it was renamed, add it to `path_overrides`. Then run crawl_baseline, and refresh.")
def missing_folder(facts: InstrumentFacts) -> Iterator[Finding]:
    """A folder that was renamed before the first baseline gives a baseline of 0."""
    awaited = [week for week, cell in facts.of(C3).items() if cell.reason == "not_deployed"]
    weeks = sorted([*awaited, *(cell.week for cell in _list_without_baseline(facts))])
    if weeks and facts.has_no_folder and not delivers_elsewhere(facts.refdes):
        message = "Has no folder in the archive and no full rate, so it is left out of C1 and C3"
        yield Finding(weeks, len(weeks) / 2, message, "its folder is 404, or lists no year")


@alert("Have them renamed, or add a glob for them to `ignore`.", version=2)
def undated_files(facts: InstrumentFacts) -> Iterator[Finding]:
    if names := [file.name for file in facts.undated]:
        message = f"{count(len(names), 'file')} with no date in the name went uncounted"
        yield Finding(facts.weeks, 0.2, message, name_some(names, 3))


@alert("They count for the date in their names. Have them moved.")
def misfiled_files(facts: InstrumentFacts) -> Iterator[Finding]:
    if days := [row.day for row in facts.misfiled]:
        files = count(sum(row.misfiled for row in facts.misfiled), "file")
        message = f"{files} lay in another date's folder"
        yield Finding(facts.weeks, 0.1, message, f"dated {name_some(days)}")


@alert("If these weeks went to the funder, restate them.", is_episode=True)
def late_data(facts: InstrumentFacts) -> Iterator[Finding]:
    late = {row.week: row for row in facts.late if row.after - row.before >= 1}
    for run in split_runs(late):
        weight = min(sum(late[week].after - late[week].before for week in run) / 400, 1)
        message = f"Data for {count(len(run), 'week')} arrived after they were reported"
        yield Finding(run, weight, message, "; ".join(f"{w}: {late[w].detail}" for w in run))


# Stores and flags.


@alert("Tell the store's keepers. Until it catches up, there is no C2.", is_episode=True, version=2)
def store_stalled(facts: InstrumentFacts) -> Iterator[Finding]:
    """A store that does not exist yet has no days to count, and is left to `missing_store`."""
    counted = {week for week, cell in facts.of(C2).items() if cell.days_with_data is not None}
    for run in facts.runs(C2, lambda cell: cell.reason == "store_behind" and cell.week in counted):
        days = count(sum(facts.of(C2)[week].days_with_data for week in run), "day")
        message = (
            f"Data came for {count(len(run), 'week')}, but are not yet processed ({days} done)"
        )
        yield Finding(run, len(run) / 2, message, f"{facts.bytes_in(run)} delivered")


@alert("Ask the store's keepers in which order its digits now are.")
def digit_order(facts: InstrumentFacts) -> Iterator[Finding]:
    """Unlike `science.read_both_ways`, this also takes a week that has 4s in both places."""
    strays = [row for row in facts.flags if row.test != GROSS_RANGE and row.flag_4]
    if "stray_fails" not in facts.damage or not (weeks := sorted({row.week for row in strays})):
        return
    rows = [row for row in facts.flags if row.test == GROSS_RANGE and row.week in weeks]
    labelled = _score_flags(rows)
    swapped = _score_flags(rows + sorted(strays, key=lambda row: row.flag_4))
    message = (
        f"C2 is {labelled:.1f} as labelled, but {swapped:.1f} if its tests have changed places"
    )
    tests = " and ".join(sorted({row.test for row in strays}))
    evidence = f"{count(sum(row.flag_4 for row in strays), 'flag')} of 4 in the place of {tests}"
    yield Finding(weeks, len(weeks) * max(abs(labelled - swapped), 10) / 100, message, evidence)


def _score_flags(rows: list[Any]) -> float:
    """The mean C2 of some weeks. Of several rows for one week and parameter, the last counts."""
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        shares[row.week][row.parameter] = 100 - 100 * row.flag_4 / count_present(row)
    return mean([mean(week.values()) for week in shares.values()] or [0])


@alert("Run `kpibook diagnose` on it. If the limits are wrong, leave it out until they are mended.")
def always_fails(facts: InstrumentFacts) -> Iterator[Finding]:
    measured = {week for week, cell in facts.of(C2).items() if cell.reason == "measured"}
    by_parameter = defaultdict(list)
    for row in facts.flags:
        if row.test == GROSS_RANGE and row.week in measured:
            by_parameter[row.parameter].append(row)
    for name, rows in sorted(by_parameter.items()):
        if len(rows) >= 2 and all(row.flag_4 >= 0.99 * count_present(row) for row in rows):
            weeks, weight = sorted(row.week for row in rows), len(rows) / len(by_parameter)
            failed, present = sum(row.flag_4 for row in rows), sum(map(count_present, rows))
            message = f"Its {name} is out of range in every week"
            offers = facts.offer(OVERRIDES, weeks[0], {f"pct_{C2}": EXCLUDE})
            evidence = f"{failed:,} of {present:,} flags are 4"
            yield Finding(weeks, weight, message, evidence, offers, about=name)


def is_missed(row: Any) -> bool:
    """Whether a week of `review.csv` passed QARTOD, though most of it lies under a note."""
    if row.reviewed_low is None or row.reviewed_low >= row.value / 2:
        return False
    # If a note is on one parameter of many, failing that one would cost only a few points.
    return bool(row.value >= (_GOOD_C2 if row.reviewed_high < row.value / 2 else 99))


@alert("The test misses what people see, so its limits need work. Tell whoever keeps them.")
def missed_by_qartod(facts: InstrumentFacts) -> Iterator[Finding]:
    measured = {week for week, cell in facts.of(C2).items() if cell.reason == "measured"}
    if rows := [row for row in facts.review if row.week in measured and is_missed(row)]:
        notes = list(dict.fromkeys(note for row in rows for note in row.annotations.split()))
        is_whole = any(row.reviewed_high < row.value / 2 for row in rows)
        message = (
            f"C2 was {format_range([row.value for row in rows])} in {count(len(rows), 'week')} in "
            f"which OOI's staff flagged {'' if is_whole else 'some of '}its data as bad or suspect"
        )
        evidence = f"annotation{'s' if notes[1:] else ''} {name_some(notes, 12)}; see review.csv"
        yield Finding([row.week for row in rows], min(len(rows), 4) / 8, message, evidence)


@alert("If the reason for it has gone, count it again.")
def needless_exclusion(facts: InstrumentFacts) -> Iterator[Finding]:
    """An instrument that is left out of C1 too was not left out for its quality."""
    out_of_c1 = {week for week, cell in facts.of(C1).items() if cell.reason == "excluded"}
    by_row = defaultdict(list)
    for week, cell in sorted(facts.of(C2).items()):
        if cell.reason == "excluded" and cell.computed is not None and week not in out_of_c1:
            by_row[cell.override_row].append(cell)
    for number, (text, cells) in enumerate(by_row.items()):
        good = list(takewhile(lambda cell: cell.computed >= _GOOD_C2, reversed(cells)))
        if len(good) < min(len(cells), 2):
            continue
        weeks, lowest = sorted(cell.week for cell in good), min(cell.computed for cell in good)
        end, rules = own_monday(weeks[0]), facts.curated.rules_for(facts.refdes)
        rules = [rule for rule in rules if C2 in rule.values and rule.covers(weeks[0])]
        # Ending the row must end the exclusion, and no fixed score with it.
        row = rules[0] if [rule.values for rule in rules] == [{C2: EXCLUDE}] else None
        is_all_good = row and row.start and row.start >= end
        mend = "delete that setting" if is_all_good else f"count it again from {end}"
        yield Finding(
            weeks,
            len(good) / 4,
            f"Is left out of C2, but scored at least {lowest:g}% in {count(len(good), 'week')}",
            text,
            facts.offer_end(row, end, {f"pct_{C2}": EXCLUDE}),
            about=str(number or ""),
            is_open=True,
            advice=f"If the reason for it has gone, {mend}.",
        )


@alert("Tell the store's keepers. Only weeks that it left sound were scored.")
def damaged_store(facts: InstrumentFacts) -> Iterator[Finding]:
    if kinds := [kind for kind in facts.damage if kind != "stray_fails"]:  # See `digit_order`.
        words = "; ".join(_DAMAGE[kind] for kind in kinds)
        message, found = f"The store is damaged: {words}", " ".join(kinds)
        yield Finding(facts.weeks, 0.5, message, found, about=found)


# Curated rows that a witness contradicts.


def _list_runs(facts: InstrumentFacts, holds: Callable[[Any], object]) -> list[list[Any]]:
    """Runs of verdicts. Each week's is that on its C1, or on its C3 if only that is fixed."""
    verdicts = {
        week: verdict
        for metric in reversed(KINDS[DELIVERY])
        for week, verdict in facts.verdicts.get(metric, {}).items()
        if holds(verdict) and not facts.terms(week).failed
    }
    return [[verdicts[week] for week in run] for run in split_runs(verdicts)]


def _is_silent(row: Any) -> bool:
    """A hydrophone with no sibling to speak for it is silent too, if none of its bytes came."""
    if row.verdict == "unknown":
        return bool(row.fixed and row.arrived is not None and row.arrived < STRAY)
    return hides_loss(row) and row.measured < STRAY


def _format_score(score: float | str) -> str:
    """Without its %, a score up to 1 would pass for a fraction."""
    if isinstance(score, str):
        return score
    return f"{score:g}%" if 0 < score <= 1 else f"{score:g}"


def _offer_scores(facts: InstrumentFacts, run: Sequence[Any]) -> list[Offer]:
    """A row for each week, which keeps all else that is fixed or excluded in it."""
    rows: list[dict[str, str]] = []
    note = f"Scored as measured {_METHODS.get(run[0].witness.partition(' ')[0], 'in the archive')}"
    for week in (verdict.week for verdict in run):
        values: Values = {
            name: row.values[name] for name, row in facts.terms(week).overrides.items()
        }
        for metric, verdicts in facts.verdicts.items():
            if week in verdicts and verdicts[week].measured is not None:
                values[metric] = at_most(verdicts[week].measured, verdicts[week].days)
        scores = {f"pct_{metric}": _format_score(score) for metric, score in values.items()}
        if rows and scores.items() <= rows[-1].items():
            rows[-1]["end_date"] = week
        else:
            dates = {"start_date": str(own_monday(week)), "end_date": week}
            rows.append({"refDes": facts.refdes, **dates, **scores, "note": note})
    return [Offer(OVERRIDES, rows)]


def _state_evidence(facts: InstrumentFacts, verdict: Any) -> str:
    row = facts.of(verdict.metric)[verdict.week].override_row
    return f"{verdict.evidence}, in the week to {verdict.week}; {row}"


@alert("Check Nereus. If it was down, adopt the ready setting.", is_episode=True, version=2)
def hidden_outage(facts: InstrumentFacts) -> Iterator[Finding]:
    for run in _list_runs(facts, _is_silent):
        weeks = [row.week for row in run]
        end = {} if weeks[-1] == facts.weeks[-1] else {"end_date": weeks[-1]}
        offers = facts.offer(STATUS, weeks[0], {"status": "failed", **end})
        # With no baseline, a failed row would blank its C3 too, and so hide the loss again.
        if facts.terms(weeks[0]).expects_nothing:
            offers = _offer_scores(facts, run)
        message = f"A typed {run[0].fixed:g}% hides {count(len(run), 'week')} with no data"
        if any(row.verdict == "unknown" for row in run):
            message += ", unless they were diverted"
        yield Finding(weeks, len(run), message, _state_evidence(facts, run[-1]), offers)


@alert("Check Nereus. If the loss is real, adopt the scores as measured.", is_episode=True)
def hidden_loss(facts: InstrumentFacts) -> Iterator[Finding]:
    for run in _list_runs(facts, lambda row: hides_loss(row) and not _is_silent(row)):
        weeks, scores = count(len(run), "short week"), format_range([row.measured for row in run])
        yield Finding(
            [row.week for row in run],
            sum(row.fixed - row.measured for row in run) / 100,
            f"A typed {run[0].fixed:g}% hides {weeks}, measured at {scores}",
            _state_evidence(facts, run[-1]),
            _offer_scores(facts, run),
            scores={row.week: row.measured for row in run},
        )


def _find_typed(terms: Terms) -> str | None:
    """The delivery metric that has a fixed score above 0."""
    scores = {metric: terms.override(metric) for metric in KINDS[DELIVERY]}
    return next((name for name, score in scores.items() if score and score != EXCLUDE), None)


@alert("Nereus does not say since when. Find out, and mark it as failed or leave it out.")
def fixed_but_down(facts: InstrumentFacts) -> Iterator[Finding]:
    """The week after Nereus was read must agree too, since a new row may be meant for that one."""
    if facts.status and facts.status[0] in _ABSENT:
        status, day = facts.status
        now, then = facts.terms(week_of(day)), facts.terms(week_of(day + WEEK))
        if (metric := _find_typed(now)) and _find_typed(then):
            message = f"Is typed in as {now.override(metric):g}%, but Nereus has it as {status}"
            evidence = f"Nereus was read on {day}; {now.overrides[metric].text}"
            yield Finding(facts.weeks[-1:], 2, message, evidence)


@alert("If it works again, end its failed status. If not, have Nereus corrected.")
def failed_but_operational(facts: InstrumentFacts) -> Iterator[Finding]:
    if facts.status and facts.status[0] == "OPERATIONAL":
        status, day = facts.status
        now, then = facts.terms(week_of(day)), facts.terms(week_of(day + WEEK))
        if now.status and now.failed and then.failed:
            message = f"Marked failed, but Nereus has it as {status}"
            yield Finding(
                facts.weeks[-1:], 1, message, f"Nereus was read on {day}; {now.status.text}"
            )
