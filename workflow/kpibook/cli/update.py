"""`kpibook update`: the one command that a scheduler calls. It runs the others as they fall due."""

import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Annotated

from typer import Option

from kpibook.cli import build, common
from kpibook.cli.launch import choose_settings, launch
from kpibook.config.curated import read_causes
from kpibook.config.settings import FILE, Settings, load_settings, read_day
from kpibook.errors import UserError, plain_errors
from kpibook.extras.update import due
from kpibook.extras.update.clone import TOKEN_VARIABLE, Clone
from kpibook.model.workspace import require_working_folder
from kpibook.record.manifest import FILE as MANIFEST_FILE
from kpibook.record.manifest import Manifest
from kpibook.runner.catch_up import catch_up_with_site
from kpibook.runner.inputs import Inputs
from kpibook.runner.staleness import explain_due
from kpibook.weeks import name_weeks, require_not_ahead

app = common.new_app()


@app.command()
def update(
    given: Annotated[
        str | None,
        Option("--date", metavar="YYYY-MM-DD", help="Act as on this day. Default: today in UTC."),
    ] = None,
    push: Annotated[
        bool, Option("--push", help="Pull first. Commit and push at the end, after a failure too.")
    ] = False,
) -> None:
    """Do whatever is due: the month's report, its gaps, the periods and `maintain`. Run it daily.

    A step that fails stops no other, and the exit status is then 1.
    """
    token = os.environ.pop(TOKEN_VARIABLE, "").strip()  # So no job or notebook ever has it.
    require_working_folder()
    if given:
        require_not_ahead(read_day(given))
    steps, clone = _Update(), Clone(token) if push else None
    if clone:
        with steps.attempt("the pull"):
            clone.pull()
    _, settings = choose_settings(date=given)
    # A fresh clone may last only for this task. Any step that falls due unpacks what it needs.
    if _is_unpacked(settings):
        catch_up_with_site(settings)
    day = date.fromisoformat(settings.day)
    if settings.date and not given:
        common.say(f"Acting as on {day}, since {FILE} sets `date`.")
    usual = signal.signal(signal.SIGINT, steps.interrupt)
    steps.build_reports(settings, day)
    steps.build_periods(settings)
    for step in (steps.draw_site, steps.maintain):
        if not steps.is_interrupted:
            step(settings)
    signal.signal(signal.SIGINT, usual)
    if clone:
        steps.push(clone, settings, day)
    if steps.is_interrupted:
        raise KeyboardInterrupt
    if steps.failed:
        raise UserError(f"The update of {day} failed at: {', '.join(steps.failed)}. See above.")
    built = f"Built {', '.join(steps.built)}." if steps.built else "No report or period was due."
    common.say(f"Up to date on {day}. {built}")


def _is_unpacked(settings: Settings) -> bool:
    """git ignores the manifest, so a fresh clone has none."""
    return (settings.workspace.published / MANIFEST_FILE).exists()


class _Update:
    """The steps of one update, and how each of them went."""

    def __init__(self) -> None:
        self.built: list[str] = []
        self.failed: list[str] = []
        self.is_interrupted = False

    def interrupt(self, *_: object) -> None:
        """Note Ctrl-C, since Snakemake turns it into an ordinary failure."""
        self.is_interrupted = True
        raise KeyboardInterrupt

    @contextmanager
    def attempt(self, step: str) -> Iterator[None]:
        """Go on after a step that fails, however it fails."""
        try:
            with plain_errors():
                yield
        except SystemExit as stop:
            if stop.code:
                self.failed.append(step)
        except Exception:  # A fault in kpibook itself must not cost the day's captures.
            traceback.print_exc()
            self.failed.append(step)
        finally:
            sys.stdout.flush()

    def run(self, step: str, why: str, *arguments: str) -> None:
        if self.is_interrupted:
            return
        common.say(f"kpibook {' '.join(arguments)}  # {why}")
        self.built.append(step)
        with self.attempt(step):
            build.app(arguments, prog_name="kpibook", obj=build.WITHOUT_SITE)

    def build_reports(self, settings: Settings, day: date) -> None:
        with self.attempt("finding what is due"):
            missing = due.list_missing_months(Manifest.read(settings.workspace.published), day)
            for name in missing:
                self.run(f"the report of {name}", "Its month has no report.", "run", "--date", name)
            latest = due.find_latest(settings, day)
            # A newer report takes over the gaps and the edits.
            if latest and all(name < latest.name for name in missing):
                self._rerun(latest, day)

    def _rerun(self, inputs: Inputs, day: date) -> None:
        name, sealed = inputs.name, inputs.sealed
        is_edited = sealed is not None and due.is_edited(sealed, inputs)
        if sealed and is_edited and (moved := due.list_moved_sent_weeks(sealed, inputs)):
            common.say(
                f"The report of {name} is left as it is, since config/ would change what was sent "
                f"of {name_weeks(moved)}. If an edit was not meant to reach that far, give its row "
                "a later start_date before the next report."
            )
        elif is_edited or due.has_gap_to_retry(inputs, day):
            why = "config/ has changed." if is_edited else "It has gaps to try again."
            self.run(f"the report of {name}", why, "run", "--date", name)

    def build_periods(self, settings: Settings) -> None:
        with self.attempt("the periods"):
            workspace = settings.workspace
            manifest, causes = Manifest.read(workspace.published), read_causes(workspace.config)
            behind = manifest.periods_behind(settings.year_start_month, causes)
            if behind and not settings.period:
                self.run("the periods", "Some are behind.", "period")
            for name in behind if settings.period else ():  # With no name, it would build that one.
                self.run(f"the period {name}", "It is behind.", "period", name)

    def draw_site(self, settings: Settings) -> None:
        """Draw the site if no run of the periods has, or if an earlier day's drawing broke off."""
        with self.attempt("the site"):
            inputs, page = Inputs.of("", settings), settings.workspace.front_door
            has_site = _is_unpacked(settings) and inputs.manifest.reports
            if has_site and (not page.exists() or explain_due(inputs, "front_door")):
                launch({}, [page])

    def maintain(self, settings: Settings) -> None:
        from kpibook.extras.backup import webhook
        from kpibook.extras.backup.ledger import Ledger
        from kpibook.extras.backup.maintain import maintain

        with self.attempt("maintain"):
            is_set_up = settings.archives or settings.publish or os.environ.get(webhook.VARIABLE)
            # It also clears the failures of what is no longer set up.
            if is_set_up or Ledger.read(settings.results_dir).failures:
                common.say("kpibook maintain")
                sys.exit(0 if maintain(load_settings(), common.say) else 1)

    def push(self, clone: Clone, settings: Settings, day: date) -> None:
        message = f"Update the results on {day}\n"
        message += "".join(f"\nBuilt {step}." for step in self.built if step not in self.failed)
        message += "".join(f"\nFailed at {step}." for step in self.failed)
        workspace = settings.workspace
        with self.attempt("the push"), workspace.lock():
            clone.commit([workspace.results, workspace.config], message)
            if clone.push():
                common.say(f"Pushed to {clone.branch} on {clone.remote}.")
