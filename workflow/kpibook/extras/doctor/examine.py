"""Try each part in turn, and say what was found. A problem in one stops no other."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from datetime import date
from functools import partial

from kpibook.config.catalog import Catalog
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.config.locations import STATIONS
from kpibook.config.settings import Settings
from kpibook.errors import UserError, count, name_some, raise_all
from kpibook.model.instruments import class_of, delivers_elsewhere, short_code
from kpibook.model.layout import folder_days, list_days, size_range
from kpibook.model.metrics import C2, C3
from kpibook.model.tables import human_size
from kpibook.runner.baseline import MONTHS
from kpibook.runner.inputs import Inputs
from kpibook.runner.rosters import find_roster
from kpibook.sources import ARCHIVE, SOURCES, WITNESSES, ZARR
from kpibook.sources.archive.crawl import MAX_DEPTH, Listing, read_listing
from kpibook.sources.catalog import fetch_catalog
from kpibook.sources.deadline_pool import DeadlinePool
from kpibook.sources.faults import Remedy, Replies, SourceError, mention_reply
from kpibook.sources.http import Server
from kpibook.sources.roster import Roster
from kpibook.sources.source import Answer, Question, Source
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import MISSING, MISSING_OR_DENIED, Origin, StoreError
from kpibook.sources.zarr.scan import attempt
from kpibook.sources.zarr.store import Survey, read_layout
from kpibook.weeks import Window

CATALOG_SECONDS = 15.0
SOURCE_SECONDS = 35.0
"""The sources and the witnesses are tried side by side, so that the whole takes under a minute."""
_STORES_AT_ONCE = 16
_SAMPLES = 2
"""How many instruments of each folder layout are followed down to their latest files."""
_BY_DAY = ("CAMDS", "CAMHD", "HYDBB", "ZPLSC")
_NO_FILES, _TIMED_OUT = "no files expected", "no answer in time"


def examine(inputs: Inputs, say: Callable[[str], None]) -> bool:
    """Say what was found, part by part, and give whether a run is likely to go through."""
    doctor = _Doctor(inputs, say)
    doctor.try_sources(doctor.try_config_and_catalog())
    for source, path in doctor.replies.kept.items():
        if source != "catalog":  # Its own message has said where.
            say(mention_reply(path))
    doctor.describe_run()
    found = count(doctor.problems, "problem") if doctor.problems else "no problem"
    if doctor.cautions:
        found += f" that would stop a run, and {count(doctor.cautions, 'failure')} that would not"
    say(f"Found {found}.")
    return not doctor.problems


class _Doctor:
    """The checks, with what they share and the count of what they have found."""

    def __init__(self, inputs: Inputs, say: Callable[[str], None]) -> None:
        self.inputs, self.say = inputs, say
        self.settings, self.curated = inputs.settings, inputs.curated
        self.replies = Replies(inputs.settings.results_dir)
        self.decisions = {source: inputs.decide(source) for source in SOURCES.values()}
        self.window = self.decisions[ARCHIVE].window
        self.problems = self.cautions = 0
        self.roster: Roster | None = None
        self.fetches: dict[Source, str] = {}
        """What a full run would ask of each source, where that is known."""

    def tell(self, heading: str, notes: Sequence[str] = (), problems: Sequence[str] = ()) -> None:
        """Say one part. Each of its problems would stop a run, or leave the report incomplete."""
        lines = [heading, *notes, *(f"PROBLEM: {problem}" for problem in problems)]
        self.say("\n".join(lines).replace("\n", "\n  "))
        self.problems += len(problems)

    def try_config_and_catalog(self) -> Mapping[str, str | None] | None:
        """Give the store of each instrument that a run would read, or None with no catalog."""
        try:
            self.roster = roster = find_roster(self.inputs, self.window, self.fetch_in_time)
        except UserError as error:
            self.judge_config((), ())
            self.tell("Catalog: it could not be read.", problems=[str(error)])
            return None
        self.judge_config(roster.stores, roster.departed)
        stores, notes = roster.catalog.stores, []
        if roster.fault:
            self.cautions += 1
            day = (roster.captured_at or "")[:10]
            notes += [f"FAILED: {roster.fault}", f"A run takes the catalog of {day}, and alerts."]
        if kept := [refdes for refdes in roster.departed if refdes in roster.stores]:
            names = _name_codes(kept, 12)
            notes.append(f"Gone from the catalog, and scored until an exclusion ends it: {names}.")
        with_store = sum(map(bool, stores.values()))
        self.tell(f"Catalog: {count(len(stores), 'instrument')}, {with_store} with a store.", notes)
        return roster.stores

    def fetch_in_time(self) -> Catalog:
        fetch = partial(fetch_catalog, self.settings, self.replies)
        if (catalog := DeadlinePool({"": fetch}, CATALOG_SECONDS, 1).collect()[""]) is None:
            raise UserError("It gave no answer in time. Check the network and `sites`.")
        return catalog

    def judge_config(self, instruments: Collection[str], departed: Collection[str]) -> None:
        curated, notes, problems = self.curated, [], []
        if instruments:
            curated.find_problems([*instruments, *departed], self.window.weeks)
        new = [refdes for refdes in instruments if refdes not in curated.baseline]
        if new and curated.baseline:
            notes.append(f"The baseline has no row for {_name_codes(new, 12)}.")
        terms = {refdes: curated.terms(refdes, self.window.weeks[-1]) for refdes in instruments}
        needed = [refdes for refdes in terms if terms[refdes].needs(C3)]
        if empty := [refdes for refdes in needed if terms[refdes].expected(C3) is None]:
            mend = "Run crawl_baseline, or give it in baseline_overrides.csv."
            problems.append(f"The baseline is empty for {_name_codes(empty, 12)}. {mend}")
        try:
            raise_all(curated.problems)
        except UserError as error:
            problems.append(str(error))
        baseline = f"a baseline of {count(len(curated.baseline), 'instrument')}"
        baseline = baseline if BASELINE_FILE in curated.data else "no baseline yet"
        rows = count(len(curated.rules), "curated row")
        self.tell(f"Config: {rows}, and {baseline}.", notes, problems)

    def try_sources(self, catalog: Mapping[str, str | None] | None) -> None:
        """With no catalog, the baseline still names instruments whose folders can be tried."""
        settings, window, origin = self.settings, self.window, Origin.of(self.settings)
        instruments = list(self.curated.baseline if catalog is None else catalog)
        stores = {refdes: store for refdes, store in (catalog or {}).items() if store}
        layouts = sort_by_layout(instruments, settings, self.curated, window.weeks[-1])
        reads = {
            refdes: partial(attempt, partial(read_layout, Objects(origin, store), window.days))
            for refdes, store in stores.items()
        }
        question = Question(instruments, Window.of(window.weeks[-2:]), settings)
        asked = (witness for witness in WITNESSES.values() if witness.locate(settings))
        questions = {witness.name: partial(witness.ask, question) for witness in asked}
        with closing(Server(settings.timeout_seconds)) as server:
            samples = (refdes for members in layouts.values() for refdes in members[:_SAMPLES])
            walks = {refdes: partial(self.walk_down, server, refdes) for refdes in samples}
            walking = DeadlinePool(walks, SOURCE_SECONDS, settings.connections)
            reading = DeadlinePool(reads, SOURCE_SECONDS, _STORES_AT_ONCE)
            asking = DeadlinePool(questions, SOURCE_SECONDS, len(questions) + 1)
            walked, surveys, answers = walking.collect(), reading.collect(), asking.collect()
        if layouts:
            self.judge_archive(layouts, walked)
        else:
            self.tell("Archive: not tried, for want of the catalog.")
        if catalog is None:
            self.tell("Stores: not tried, for want of the catalog.")
        else:
            self.judge_stores(surveys)
        self.judge_witnesses(answers, instruments)

    def walk_down(self, server: Server, refdes: str) -> tuple[Listing, int]:
        """Take the latest year, month and day that starts before the window's end.

        Gives the last listing, and how many a run would read if the whole window has data.
        """
        folder, days = "", self.window.days
        for _ in range(MAX_DEPTH):
            listing, children = read_listing(server, self.settings, self.replies, refdes, folder)
            spans = {child: span for child in children if (span := folder_days(child))}
            dated = [child for child in spans if spans[child] != folder_days(folder)]
            if not (begun := [child for child in dated if spans[child][0] < self.window.stop_day]):
                break
            folder = max(begun)
        years, months = {day.year for day in days}, {day.replace(day=1) for day in days}
        levels = [1, len(years), len(months), len(days)][: listing.folder.count("/") + 1]
        undated = len(children) - len(dated) if len(levels) > 1 else 0
        return listing, sum(levels) + levels[-1] * undated

    def judge_archive(
        self, layouts: dict[str, list[str]], walks: Mapping[str, tuple[Listing, int] | None]
    ) -> None:
        notes, latest_days, pages = [], [], 0
        faults: dict[tuple[str, Remedy], list[str]] = defaultdict(list)
        for layout, members in layouts.items():
            tried = {refdes: walks[refdes] or (None, 1) for refdes in members[:_SAMPLES]}
            pages += len(members) * max(listings for _, listings in tried.values())
            for refdes, (listing, _) in tried.items():
                terms = self.curated.terms(refdes, self.window.weeks[-1])
                # With no row in the baseline, a folder that was renamed would pass for empty.
                is_meant = (
                    layout == _NO_FILES or refdes in self.curated.baseline or terms.correction
                )
                if listing is None:
                    faults[_TIMED_OUT, Remedy.RERUN].append(refdes)
                elif listing.outcome == "absent" and terms.expects_nothing and is_meant:
                    notes.append(f"{refdes} ({layout}): {listing.cause}, which counts as 0.")
                elif listing.outcome == "absent" and self.is_awaited(refdes):
                    notes.append(f"{refdes} ({layout}): {listing.cause}, so it is not deployed.")
                elif listing.outcome != "read":
                    faults[listing.cause, Remedy(listing.mend)].append(refdes)
                else:
                    latest = max(filter(None, list_days(listing.names.split("/"))), default="")
                    latest_days.append(latest)
                    notes.append(f"{refdes} ({layout}): {_describe_files(listing, latest)}.")
                    if listing.folder and listing.files and not latest:
                        faults["no file has a date in its name", Remedy.TELL_MAINTAINERS] += [
                            refdes
                        ]
        problems, first_day = _describe_faults(faults, 6), str(self.window.first_day)
        if not latest_days and layouts.keys() != {_NO_FILES}:
            unread = "No folder could be read. Check `archive_url` and the network."
            (notes if faults else problems).append(unread)
        elif not faults and max(latest_days, default=first_day) < first_day:
            mend = "Check the date and `archive_url`."
            problems.append(f"No folder that was tried has a file from {first_day} on. {mend}")
        if not problems:
            self.fetches[ARCHIVE] = f"about {count(pages, 'index page')} from the archive"
        summary = f"{count(len(walks), 'folder')} tried, of {count(len(layouts), 'layout')}."
        self.tell(f"Archive: {summary}", notes, problems)

    def is_awaited(self, refdes: str) -> bool:
        """Whether a report came before, and neither it nor the baseline has data of this one."""
        roster = self.roster
        return bool(roster and roster.earlier and roster.find_first_day(refdes) == date.max)

    def judge_stores(self, results: Mapping[str, Survey | StoreError | None]) -> None:
        notes, read = [], dict[str, Survey]()
        faults: dict[tuple[str, Remedy], list[str]] = defaultdict(list)
        for refdes, result in results.items():
            if isinstance(result, Survey):
                read[refdes] = result
                continue
            error = result or StoreError(_TIMED_OUT, Remedy.RERUN)
            self.replies.keep(ZARR.name, error.reply)
            is_missing = str(error) in (MISSING, MISSING_OR_DENIED)
            if is_missing and self.roster and self.roster.awaits_store(refdes):
                notes.append(f"{refdes} is new, and has no store yet, so its C2 is blank.")
            elif any(self.curated.terms(refdes, week).needs(C2) for week in self.window.weeks):
                faults[str(error), error.mend].append(refdes)
            else:
                notes.append(f"{refdes}: {error}. Its C2 is excluded, so a run goes on.")
        if unflagged := [refdes for refdes, survey in read.items() if not survey.parameters]:
            notes.append(f"No gross-range flags, so no C2: {_name_codes(unflagged, 20)}.")
        if torn := _name_codes([refdes for refdes, survey in read.items() if survey.damage], 20):
            notes.append(f"One flag array of a pair is torn, so the other will be used: {torn}.")
        if flagged := [survey for survey in read.values() if survey.parameters]:
            chunks = count(sum(survey.time_chunks for survey in flagged), "time chunk")
            self.fetches[ZARR] = (
                f"the two ends of {chunks} from {count(len(flagged), 'store')}, and then the times "
                "and flags of only those chunks that hold the window"
            )
        elif not faults:
            self.fetches[ZARR] = "only the stores' metadata"
        parameters = count(sum(len(survey.parameters) for survey in flagged), "parameter")
        records = count(sum(survey.length for survey in flagged), "record")
        summary = f"the metadata of {len(read)} of {len(results)} could be read."
        summary += f" Gross-range flags are in {len(flagged)}, for {parameters} and {records}."
        self.tell(f"Stores: {summary}", notes, _describe_faults(faults, 12))

    def judge_witnesses(self, answers: Mapping[str, Answer | None], instruments: list[str]) -> None:
        """Neither a witness nor the published limits can stop a run."""
        notes, titles = [], {name: witness.title for name, witness in WITNESSES.items()}
        for name, title in titles.items():
            answer = answers.get(name) or Answer(fault=SourceError(_TIMED_OUT))
            if name not in answers:
                notes.append(f"{title}: off.")
            elif answer.fault:
                self.replies.keep(name, answer.fault.reply)
                self.cautions += 1
                notes.append(f"{title} FAILED: {answer.fault}. A run goes on without it.")
            else:
                notes.append(f"{title}: {answer.summary}.")
        known = {*STATIONS, *instruments, *map(short_code, instruments)}
        if instruments and (unused := sorted(self.settings.stations.keys() - known)):
            notes.append(f"In `stations`, {name_some(unused)} fits no instrument.")
        summary = f"{len(answers) - self.cautions} of {len(answers)} answered"
        self.tell(f"Witnesses: {summary if answers else 'none is turned on'}.", notes)

    def describe_run(self) -> None:
        lines, weeks, capture = [], self.window.weeks, self.decisions[ARCHIVE].current
        if BASELINE_FILE not in self.curated.data:
            lines.append(f"first, {MONTHS} months of index pages for the baseline")
        for source, title in ((ARCHIVE, "the archive"), (ZARR, "the stores")):
            decision = self.decisions[source]
            if capture and capture.kind == "placed" and not decision.gives_receipts:
                lines.append(f"nothing from {title}, as a weekly table is placed for this date")
            elif decision.action == "read":
                lines += [self.fetches.get(source, f"an amount from {title} that is not known yet")]
            elif decision.action == "resume":
                lines.append(f"only what failed last time from {title}")
            else:
                lines.append(f"nothing from {title}, as this date is already captured")
        span = f"{count(len(weeks), 'week')}, labelled {weeks[0]} to {weeks[-1]}"
        self.tell(f"A full run for {self.inputs.name} covers {span}. It would fetch:", lines)


def sort_by_layout(
    instruments: Collection[str], settings: Settings, curated: Curated, week: str
) -> dict[str, list[str]]:
    """Instruments by folder layout, healthy ones first, since those should have recent files."""
    layouts: dict[str, list[str]] = defaultdict(list)
    for _, refdes in sorted((curated.terms(refdes, week).failed, refdes) for refdes in instruments):
        if refdes in settings.path_overrides:
            layout = f"own path, {settings.path_overrides[refdes]}"
        elif delivers_elsewhere(refdes):
            layout = _NO_FILES
        else:
            layout = class_of(refdes) if class_of(refdes) in _BY_DAY else "by month"
        layouts[layout].append(refdes)
    return dict(sorted(layouts.items()))


def _describe_files(listing: Listing, latest_day: str) -> str:
    if not listing.folder:
        return "no year before the window's end"
    if not listing.files:
        return f"{listing.folder} is empty"
    total = human_size(sum(size_range(size)[0] for size in listing.sizes.split("/")))
    latest = f", the latest dated {latest_day}" if latest_day else ""
    return f"{listing.folder} lists {count(listing.files, 'file')} of {total} in all{latest}"


def _describe_faults(faults: Mapping[tuple[str, Remedy], list[str]], most: int) -> list[str]:
    return [
        f"{cause}: {_name_codes(faults[cause, mend], most)}. {mend.advice}"
        for cause, mend in faults
    ]


def _name_codes(instruments: list[str], most: int) -> str:
    return name_some(list(map(short_code, instruments)), most)
