"""Judge every store by its metadata."""

from collections import defaultdict
from collections.abc import Mapping

from kpibook.config.curated import Curated
from kpibook.errors import count, name_some
from kpibook.extras.doctor.checks import Section
from kpibook.model.instruments import short_code
from kpibook.model.metrics import C2
from kpibook.sources import ZARR
from kpibook.sources.faults import Remedy, Replies
from kpibook.sources.zarr.origin import StoreError
from kpibook.sources.zarr.store import Survey
from kpibook.weeks import Window


def judge_stores(
    found: Mapping[str, Survey | StoreError | None],
    curated: Curated,
    window: Window,
    replies: Replies,
) -> Section:
    section = Section("Stores")
    faults: dict[tuple[str, str], list[str]] = defaultdict(list)
    for refdes, result in found.items():
        if result is None:
            result = StoreError("no answer in time", Remedy.RERUN)
        if isinstance(result, StoreError):
            replies.keep(ZARR.name, result.reply)
            if any(curated.terms(refdes, week).needs(C2) for week in window.weeks):
                faults[str(result), result.mend.advice].append(short_code(refdes))
            else:
                section.notes.append(f"{refdes}: {result}. Its C2 is excluded, so a run goes on.")
    section.problems = [f"{why}: {name_some(it, 12)}. {mend}" for (why, mend), it in faults.items()]

    read = {refdes: it for refdes, it in found.items() if isinstance(it, Survey)}
    flagged = [it for it in read.values() if it.parameters]
    remarks = {
        "No gross-range flags, so no C2": [name for name, it in read.items() if not it.parameters],
        "One flag array of a pair is torn, so the other will be used": [
            name for name, it in read.items() if it.damage
        ],
    }
    section.notes += [
        f"{remark}: {name_some(list(map(short_code, names)), 20)}."
        for remark, names in remarks.items()
        if names
    ]
    parameters = count(sum(len(it.parameters) for it in flagged), "parameter")
    section.summary = (
        f"the metadata of {len(read)} of {len(found)} could be read. Gross-range flags are in "
        f"{len(flagged)}, for {parameters} and {count(sum(it.length for it in flagged), 'record')}."
    )
    if not (flagged or section.problems):
        section.fetches = "only the stores' metadata"
    if flagged:
        chunks = count(sum(it.time_chunks for it in flagged), "time chunk")
        section.fetches = (
            f"the two ends of {chunks} from {count(len(flagged), 'store')}, and then the times and "
            "flags of only those chunks that hold the window"
        )
    return section
