"""Try the witnesses and the published limits. None of them can stop a run."""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from kpibook.config.locations import STATIONS
from kpibook.config.settings import Settings
from kpibook.errors import count, name_some
from kpibook.extras.diagnose.limits import fetch_limits
from kpibook.extras.doctor.checks import Section
from kpibook.model.instruments import class_of, short_code
from kpibook.sources import WITNESSES
from kpibook.sources.faults import Replies, SourceError
from kpibook.sources.source import Answer, Question
from kpibook.weeks import Window

_LIMITS = "limits"


def plan_questions(
    stores: Mapping[str, str | None], window: Window, settings: Settings
) -> dict[str, Callable[[], Answer]]:
    """Of each one that is turned on, about the last two weeks."""
    question = Question(list(stores), Window.of(window.weeks[-2:]), settings)
    tasks: dict[str, Callable[[], Answer]] = {
        name: partial(it.ask, question) for name, it in WITNESSES.items() if it.locate(settings)
    }
    named = sorted(
        ((refdes, store) for refdes, store in stores.items() if store),
        key=lambda pair: not class_of(pair[0]).startswith("CTD"),
    )
    if named and settings.locate("qc_lookup_url"):
        tasks[_LIMITS] = partial(_try_limits, settings, *named[0])
    return tasks


def _try_limits(settings: Settings, refdes: str, store: str) -> Answer:
    try:
        found = count(len(fetch_limits(settings, refdes, store)), "parameter")
    except SourceError as error:
        return Answer(fault=error)
    return Answer(summary=f"those of {found} of {short_code(refdes)}")


def judge_witnesses(
    answers: Mapping[str, Answer | None],
    replies: Replies,
    names: Collection[str],
    settings: Settings,
) -> Section:
    section, sound = Section("Witnesses"), 0
    titles = {name: it.title for name, it in WITNESSES.items()} | {_LIMITS: "QARTOD limits"}
    for name, title in titles.items():
        answer = answers.get(name) or Answer(fault=SourceError("no answer in time"))
        if name not in answers:
            section.notes.append(f"{title}: off.")
        elif answer.fault:
            replies.keep(name, answer.fault.reply)
            section.notes.append(f"{title} FAILED: {answer.fault}. A run goes on without it.")
        else:
            section.notes.append(f"{title}: {answer.summary}.")
            sound += 1
    unused = settings.stations.keys() - {*STATIONS, *names, *map(short_code, names)}
    if unused and names:
        section.notes.append(f"In `stations`, {name_some(sorted(unused))} fits no instrument.")
    section.cautions = len(answers) - sound
    section.summary = f"{sound} of {len(answers)} answered." if answers else "none is turned on."
    return section
