"""When a witness is asked, asking it, and keeping what it said."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from kpibook.errors import count
from kpibook.progress import log
from kpibook.record.report import ReportFolder
from kpibook.runner.inputs import Inputs
from kpibook.sources import ARCHIVE, SOURCES, WITNESSES
from kpibook.sources.faults import Replies
from kpibook.sources.kept import discard, list_superseded
from kpibook.sources.testimony import REPLY, Testimony, is_current
from kpibook.sources.witness import Answer, Question, Witness
from kpibook.weeks import Window, today

if TYPE_CHECKING:
    import pandas as pd

_SITTING = timedelta(days=1)
"""So long after its sources were captured, a date is settled: a rerun asks nobody by itself."""


def list_due(inputs: Inputs) -> dict[Witness, str]:
    """Each witness that a run would ask, with the reason."""
    settings = inputs.settings
    allowed = [it for it in WITNESSES.values() if it.name in settings.may_read]
    found = {it: _explain_due(inputs, it) for it in allowed if it.locate(settings)}
    return {witness: why for witness, why in found.items() if why}


def _explain_due(inputs: Inputs, witness: Witness) -> str | None:
    settings, kept = inputs.settings, inputs.testimonies.get(witness)
    archive, captures = inputs.decide(ARCHIVE), inputs.captures.values()
    last_week = archive.window.stop_day
    has_spoken = kept and kept.fingerprint and witness.knows_only_now
    if kept and has_spoken and not is_current(kept.report, last_week, today()):
        return None  # What it says today must not replace what it said at the time.
    if settings.refresh:
        return "it was asked for"
    is_reading = any(inputs.decide(it).action == "read" for it in SOURCES.values())
    latest = max((it.captured_at for it in captures), default="")
    if not (is_reading or (latest and _is_recent(latest))):
        return None
    is_as_asked = kept and kept.read_with == settings.disclose(*witness.settings)
    if kept and kept.may_pass and is_as_asked:
        return "it did not answer last time"
    # A clone or a restored packet must give what was sealed, whatever its settings are.
    if not is_reading and inputs.packet and inputs.packet.listed.sealed_at >= latest:
        return None
    # A report from weekly tables reads no source, so it reaches no public host unless told to.
    has_receipts = is_reading or any(it.has_receipts for it in captures)
    if not (has_receipts or settings.is_own(witness.settings[0])):
        return None
    if kept is None:
        return "it has not been asked for this date"
    if (str(kept.first_week), kept.last_week) != (archive.window.weeks[0], last_week):
        return "the window is not the one that it was asked about"
    return None if is_as_asked else "its settings have changed"


def _is_recent(time: str) -> bool:
    return datetime.now(UTC) - datetime.fromisoformat(time) < _SITTING


def ask_witnesses(inputs: Inputs, scratch: Path) -> dict[Witness, Testimony]:
    """Ask those that are due, side by side. Write only below `scratch`."""
    due, archive = list_due(inputs), inputs.captures[ARCHIVE]
    question = Question(archive.instruments, Window.of(archive.weeks), inputs.settings)
    for witness, why in due.items():
        log.info("%s: asking, as %s", witness, why)
    with ThreadPoolExecutor() as pool:
        answers = dict(zip(due, pool.map(lambda it: it.ask(question), due), strict=True))
    heard, replies = dict(inputs.testimonies), Replies(scratch)
    for witness, answer in answers.items():
        kept, fault = heard.get(witness), answer.fault
        if fault:
            replies.keep(witness.name, fault.reply)
            log.warning("%s: %s.%s", witness, fault, replies.mention(witness.name))
        if _is_better(kept, answer):
            print(f"{witness.title}: {fault}. What it said before stands.", file=sys.stderr)
        else:
            table = witness.table.frame(answer.rows)
            if kept and witness.keys:
                table, answer = _carry_over(table, kept, answer)
            files = {witness.table.file: witness.table.encode(table)}
            files |= {} if answer.reply is None else {REPLY: answer.reply}
            heard[witness] = _take_down(witness, inputs.name, question, answer).commit(
                scratch, files
            )
    return heard


def _is_better(kept: Testimony | None, answer: Answer) -> bool:
    return bool(kept and answer.fault and kept.rows > len(answer.rows))


def _carry_over(
    table: "pd.DataFrame", kept: Testimony, answer: Answer
) -> tuple["pd.DataFrame", Answer]:
    keys = list(WITNESSES[kept.witness].keys)
    filled = table.set_index(keys).fillna(kept.load().set_index(keys)).reset_index()
    if added := int(filled.count().sum() - table.count().sum()):
        summary = f"{answer.summary}, with {count(added, 'figure')} from an earlier answer"
        answer = replace(answer, summary=summary)
    return filled, answer


def _take_down(witness: Witness, report: str, question: Question, answer: Answer) -> Testimony:
    weeks, settings, fault = question.window.weeks, question.settings, answer.fault
    return Testimony(
        witness=witness.name,
        report=date.fromisoformat(report),
        first_week=date.fromisoformat(weeks[0]),
        last_week=date.fromisoformat(weeks[-1]),
        read_with=settings.disclose(*witness.settings),
        synthetic=settings.synthetic,
        rows=len(answer.rows),
        summary=answer.summary,
        cause=str(fault or ""),
        may_pass=bool(fault and fault.mend.may_pass),
    )


def keep_testimonies(inputs: Inputs, fresh: Mapping[Witness, Testimony]) -> None:
    """Put them in force. One that they replace stays beside them, unless it holds nothing more."""
    own = ReportFolder(inputs.folder).testimonies
    sealed = inputs.packet.testimonies if inputs.packet and inputs.packet.is_built else {}
    for witness, testimony in fresh.items():
        before = list_superseded(inputs.folder, witness)
        testimony.commit(inputs.folder, testimony.read_files())
        safe = {None, *(it.fingerprint for it in (testimony, sealed.get(witness)) if it)}
        if witness in own and own[witness].fingerprint in safe:
            for folder in list_superseded(inputs.folder, witness) - before:
                discard(folder)
