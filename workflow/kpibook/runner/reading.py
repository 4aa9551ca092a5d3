"""Read a source or ask a witness, and then keep what it said as the date's capture."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

from kpibook.errors import UserError, count
from kpibook.files import staging, write_all
from kpibook.model.tables import encode_frames
from kpibook.progress import log
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.runner.rosters import check_catalog, recall_roster
from kpibook.sources import ARCHIVE, WITNESSES
from kpibook.sources import capture as on_disk
from kpibook.sources.capture import CATALOG, REPLY, UNFINISHED, Capture, Reading
from kpibook.sources.faults import Replies
from kpibook.sources.gaps import find_removals, holds_all_of
from kpibook.sources.removals import find_doubted
from kpibook.sources.salvage import keep_observed, read_twice
from kpibook.sources.source import Question, Source
from kpibook.weeks import Window


def read_source(
    inputs: Inputs, source: Source, scratch: Path, ticket: str, threads: int
) -> Capture:
    """Read a scored source, and write only below `scratch`."""
    decision, settings, replies = inputs.decide(source), inputs.settings, Replies(scratch)
    base, current, window = decision.base, decision.current, decision.window
    capture = Capture(
        source=source,
        kind="receipts",
        window=window,
        read_with=settings.disclose(*source.located_by),
        ticket=ticket,
        synthetic=settings.synthetic,
    )
    # An incomplete capture keeps its catalog. A refresh starts over if that has changed.
    if base and base is current:
        roster = recall_roster(inputs, base)
    else:
        roster = check_catalog(inputs, window, replies)
        is_alike = base and base.read_catalog().stores == roster.catalog.stores
        base = base if base and is_alike and base.instruments == list(roster.stores) else None
    if roster.fault:
        log.warning("%s: the catalog of %s stands in. %s", source, roster.captured_at, roster.fault)
    capture.catalog_captured_at, capture.old_catalog = roster.captured_at, bool(roster.fault)
    capture.instruments = list(roster.stores)
    capture.departed, capture.dropped = roster.departed, roster.dropped

    curated = inputs.curated.check()
    earlier = [before for before in inputs.list_earlier(window) if before.capture.source is source]
    reading = Reading(capture, window, roster, base, earlier, settings, curated, replies, threads)
    try:
        receipts = read_twice(reading, scratch)
    except UserError as error:
        # With the archive down, an incomplete report can still be built from what it has.
        if base is None or base is not current or not source.is_primary:
            raise
        log.warning("%s: the capture stays as it was. %s", source, error)
        return base
    files = encode_frames(receipts) | {CATALOG: roster.catalog.data}
    if base:
        files |= base.read_notebooks()
        capture.captured_at, capture.attempts = base.captured_at, base.attempts + 1
        capture.synthetic |= base.synthetic

    with staging(scratch / "unjudged") as capture.folder:
        write_all(capture.folder, files)
        known = capture.list_known(curated)
        capture.removals, sequels = find_removals(capture, earlier, known, inputs.options)
        if source.is_primary:
            capture.doubted = find_doubted(capture, earlier, inputs.options)
    for removal in capture.removals:
        removal.accepted |= settings.accept_removals
    capture.losses += [] if settings.accept_removals else sequels
    return keep_observed(reading, capture.commit(scratch, files), current, scratch)


def ask_witnesses(inputs: Inputs, scratch: Path) -> dict[Source, Capture]:
    """Ask the witnesses that are due, side by side. Write only below `scratch`."""
    due = [witness for witness in WITNESSES.values() if inputs.decide(witness).reads]
    archive, heard, replies = inputs.captures[ARCHIVE], dict(inputs.witnesses), Replies(scratch)
    question = Question(archive.instruments, Window.of(archive.weeks), inputs.settings)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda witness: witness.ask(question), due))
    for witness, answer in zip(due, answers, strict=True):
        log.info("%s: asked, as %s", witness, inputs.decide(witness).why)
        kept, fault = heard.get(witness), answer.fault
        if fault:
            replies.keep(witness.name, fault.reply)
            log.warning("%s: %s.%s", witness, fault, replies.mention(witness.name))
        sizes = len(answer.rows), len(answer.instruments)
        if kept and fault and (kept.rows, len(kept.instruments)) > sizes:
            print(f"{witness.title}: {fault}. What it said before stands.", file=sys.stderr)
            continue
        table, summary = witness.answers.frame(answer.rows), answer.summary
        if kept and (keys := list(witness.keys)):
            before = kept.load(witness.answers).set_index(keys)
            known, table = table.count().sum(), table.set_index(keys).fillna(before).reset_index()
            if added := int(table.count().sum() - known):
                summary += f", with {count(added, 'figure')} from an earlier answer"
        capture = Capture(
            source=witness,
            kind="receipts",
            window=question.window,
            read_with=inputs.settings.disclose(*witness.located_by),
            synthetic=inputs.settings.synthetic,
            report=date.fromisoformat(inputs.name),
            instruments=list(answer.instruments),
            rows=len(table),
            summary=summary,
            cause=str(fault or ""),
            may_pass=bool(fault and fault.mend.may_pass),
        )
        reply = {} if answer.reply is None else {REPLY: answer.reply}
        heard[witness] = capture.commit(scratch, encode_frames({witness.answers: table}) | reply)
    return heard


def keep_capture(inputs: Inputs, fresh: Capture, notebook: bytes) -> None:
    """Put a capture in force in one step, with the notebook that read a scored source.

    If some instruments kept their earlier receipts, the read as it came is put beside it.
    The capture that it replaces stays too, unless that holds nothing more.
    """
    files = fresh.read_files()
    if not fresh.source.is_witness:
        files[f"attempt-{fresh.attempts}.ipynb"] = notebook
    before = on_disk.list_superseded(inputs.folder, fresh.source)
    capture = fresh.commit(inputs.folder, files)
    on_disk.set_aside(capture.folder.with_suffix(UNFINISHED))
    if as_read := Capture.read(fresh.folder.with_suffix(UNFINISHED)):
        as_read.commit(inputs.folder, as_read.read_files(), UNFINISHED)
    for folder in on_disk.list_superseded(inputs.folder, fresh.source) - before:
        if (old := Capture.read(folder)) and _is_spare(old, capture, inputs.sealed):
            on_disk.discard(folder)


def _is_spare(old: Capture, new: Capture, sealed: Report | None) -> bool:
    if not old.source.is_witness:
        return holds_all_of(new, old)
    packed = sealed.document.witnesses if sealed and sealed.is_built else {}
    return old.checksum in (None, new.checksum, packed.get(old.source.name))
