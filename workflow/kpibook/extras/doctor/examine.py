"""Put the checks together. A problem in one part does not keep the others from being tried."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from kpibook.config.catalog import Catalog
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.errors import UserError, count, name_some, raise_all
from kpibook.extras.doctor.archive import SAMPLES, judge_archive, sort_by_layout, walk_down
from kpibook.extras.doctor.checks import Section
from kpibook.extras.doctor.stores import judge_stores
from kpibook.extras.doctor.witnesses import judge_witnesses, plan_questions
from kpibook.model.instruments import short_code
from kpibook.model.metrics import C3
from kpibook.runner.baseline import MONTHS
from kpibook.runner.inputs import Inputs
from kpibook.sources import SOURCES
from kpibook.sources.catalog import fetch_catalog
from kpibook.sources.deadline_pool import DeadlinePool
from kpibook.sources.faults import Replies, mention_reply
from kpibook.sources.http import Server
from kpibook.sources.policy import Decision
from kpibook.sources.removals import find_dropped
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import Origin
from kpibook.sources.zarr.scan import attempt
from kpibook.sources.zarr.store import read_layout
from kpibook.weeks import Window

CATALOG_SECONDS = 15.0
SOURCE_SECONDS = 35.0
"""The sources and the witnesses are tried side by side, so that the whole takes under a minute."""
_STORES_AT_ONCE = 16


def examine(inputs: Inputs, say: Callable[[str], None]) -> bool:
    """Say what was found, part by part. Gives whether a run is likely to go through."""
    replies, curated = Replies(inputs.settings.results_dir), inputs.curated
    decisions = [inputs.decide(source) for source in SOURCES.values()]
    window = decisions[0].window
    catalog, listed = _try_catalog(inputs, decisions[0], replies)
    sections = [_judge_config(curated, catalog, window), listed]
    for section in sections:
        say(section.describe())
    for section in _try_sources(inputs, catalog, window, replies):
        say(section.describe())
        sections.append(section)
    for source, path in replies.kept.items():
        if source != "catalog":  # Its own message has said where.
            say(mention_reply(path))
    say(_describe_run(inputs, decisions, sections[2:4]))
    problems = sum(len(section.problems) for section in sections)
    cautions = sum(section.cautions for section in sections)
    tail = f" that would stop a run, and {count(cautions, 'failure')} that would not" * bool(
        cautions
    )
    say(f"Found {count(problems, 'problem') if problems else 'no problem'}{tail}.")
    return not problems


def _try_catalog(
    inputs: Inputs, decision: Decision, replies: Replies
) -> tuple[Catalog | None, Section]:
    def fetch() -> Catalog:
        return fetch_catalog(inputs.settings, replies)

    catalog, section = None, Section("Catalog", "it could not be read.")
    try:
        catalog = DeadlinePool({"": fetch}, CATALOG_SECONDS, 1).collect()[""]
        if catalog is None:
            raise UserError("It gave no answer in time. Check the network and `sites`.")
        stores = sum(map(bool, catalog.stores.values()))
        section.summary = f"{count(len(catalog.stores), 'instrument')}, {stores} with a store."
        if decision.action == "read":
            earlier = inputs.list_earlier(decision.window)
            find_dropped(inputs.name, catalog.stores, earlier, inputs.settings.accept_removals)
    except UserError as error:
        section.problems.append(str(error))
    return catalog, section


def _judge_config(curated: Curated, catalog: Catalog | None, window: Window) -> Section:
    section = Section("Config", f"{count(len(curated.rules), 'curated row')}, and ")
    if BASELINE_FILE not in curated.data:
        section.summary += "no baseline yet."
    else:
        section.summary += f"a baseline of {count(len(curated.baseline), 'instrument')}."
    if catalog:
        curated.find_problems(catalog.stores, window.weeks)
        new = [short_code(it) for it in catalog.stores if it not in curated.baseline]
        if new and curated.baseline:
            section.notes.append(f"The baseline has no row for {name_some(new, 12)}.")
        if unknown := [
            short_code(it) for it in catalog.stores if _lacks_baseline(curated, it, window)
        ]:
            mend = "Run crawl_baseline, or give it in baseline_overrides.csv."
            section.problems.append(f"The baseline is empty for {name_some(unknown, 12)}. {mend}")
    try:
        raise_all(curated.problems)
    except UserError as error:
        section.problems.append(str(error))
    return section


def _lacks_baseline(curated: Curated, refdes: str, window: Window) -> bool:
    terms = curated.terms(refdes, window.weeks[-1])
    return terms.expected(C3) is None and terms.needs(C3)


def _try_sources(
    inputs: Inputs, catalog: Catalog | None, window: Window, replies: Replies
) -> list[Section]:
    """With no catalog, the baseline still names instruments whose folders can be tried."""
    settings, curated, origin = inputs.settings, inputs.curated, Origin.of(inputs.settings)
    layouts = sort_by_layout(
        catalog.stores if catalog else curated.baseline, settings, curated, window.weeks[-1]
    )
    stores = {refdes: it for refdes, it in (catalog.stores if catalog else {}).items() if it}
    reads = {
        refdes: partial(attempt, partial(read_layout, Objects(origin, store), window.days))
        for refdes, store in stores.items()
    }
    with closing(Server(settings.timeout_seconds)) as server:
        walks = {
            refdes: partial(walk_down, server, settings, replies, refdes, window)
            for members in layouts.values()
            for refdes in members[:SAMPLES]
        }
        walking = DeadlinePool(walks, SOURCE_SECONDS, settings.connections)
        reading = DeadlinePool(reads, SOURCE_SECONDS, _STORES_AT_ONCE)
        known = catalog.stores if catalog else dict.fromkeys(curated.baseline)
        questions = plan_questions(known, window, settings)
        asking = DeadlinePool(questions, SOURCE_SECONDS, len(questions) + 1)
        walked, read, heard = walking.collect(), reading.collect(), asking.collect()
    untried = "not tried, for want of the catalog."
    return [
        judge_archive(layouts, walked, curated, window) if layouts else Section("Archive", untried),
        judge_stores(read, curated, window, replies) if catalog else Section("Stores", untried),
        judge_witnesses(heard, replies, known, settings),
    ]


def _describe_run(inputs: Inputs, decisions: list[Decision], sources: list[Section]) -> str:
    weeks = decisions[0].window.weeks
    lines = [
        f"A full run for {inputs.name} covers {count(len(weeks), 'week')}, labelled {weeks[0]} to "
        f"{weeks[-1]}. It would fetch:"
    ]
    is_placed = decisions[0].current and decisions[0].current.kind == "placed"
    if BASELINE_FILE not in inputs.curated.data:
        lines.append(f"  first, {MONTHS} months of index pages for the baseline")
    for decision, section in zip(decisions, sources, strict=True):
        source = f"the {section.title.lower()}"
        if is_placed and not (decision.gives_receipts):
            lines.append(f"  nothing from {source}, as a weekly table is placed for this date")
        elif decision.action == "read":
            lines.append(f"  {section.fetches or f'an amount from {source} that is not known yet'}")
        elif decision.action == "resume":
            lines.append(f"  only what failed last time from {source}")
        else:
            lines.append(f"  nothing from {source}, as this date is already captured")
    return "\n".join(lines)
