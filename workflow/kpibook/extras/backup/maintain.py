"""`kpibook maintain`: preserve, publish, drill, announce. A failed step stops no other."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.extras.backup import copies, webhook
from kpibook.extras.backup.health import WATCHED, assess
from kpibook.extras.backup.ledger import Drill, Ledger, edit_ledger
from kpibook.extras.backup.targets import identify
from kpibook.extras.serve.publish import check_public, publish_site
from kpibook.record.manifest import Manifest
from kpibook.weeks import timestamp


def maintain(settings: Settings, say: Callable[[str], None]) -> bool:
    """Whether every step passed."""
    with edit_ledger(settings.results_dir) as ledger:
        run = _Run(settings, Manifest(), ledger, say)
        if run.attempt("results", run.read_manifest):
            has_copies = run.preserve()
            run.publish()
            if has_copies:
                run.drill()
        run.announce()
    return all(run.passed.values())


@dataclass
class _Run:
    settings: Settings
    manifest: Manifest
    ledger: Ledger
    say: Callable[[str], None]
    passed: dict[str, bool] = field(default_factory=dict)

    def attempt(self, subject: str, step: Callable[..., str | None], *arguments: Any) -> bool:
        try:
            outcome, problem = step(*arguments), None
        except UserError as error:
            outcome = problem = str(error)
        if outcome:
            self.say(outcome)
        self.ledger.record(subject, problem)
        self.passed[subject] = problem is None
        return problem is None

    def read_manifest(self) -> None:
        self.manifest = Manifest.read(self.settings.workspace.published)

    def preserve(self) -> bool:
        """Whether there are two copies to drill."""
        if not self.settings.archives:
            self.say("No archive copies are set up.")
            return False
        if not self.attempt("archives", copies.require_independent, self.settings):
            return False
        for label, place in copies.label_copies(self.settings).items():
            self.attempt(label, copies.preserve, label, place, self.settings.workspace, self.ledger)
        return True

    def publish(self) -> None:
        settings, recheck = self.settings, "public URL" in self.ledger.failures
        if settings.shadow:
            self.say("Not published, as `shadow` is on.")
        elif not settings.publish:
            self.say("No site is set up.")
        elif not self.manifest.reports:
            self.say("There is no report to publish.")
        elif self.attempt("site", publish_site, settings, None, recheck) and settings.public_url:
            self.attempt("public URL", check_public, settings)

    def drill(self) -> None:
        revisions = copies.list_revisions(self.manifest)
        # A copy that could not be reached has had its one failure, and would only fail again.
        places = copies.label_copies(self.settings)
        if not all(self.passed[label] for label in places):
            self.say("No drill, as a copy is failing.")
            return
        keys = copies.choose_drills(self.manifest, self.ledger, self.settings.archives)
        for key in keys:
            passed = [
                identify(place)
                for label, place in places.items()
                if self.attempt(
                    f"{label} drill of {key}", copies.drill, label, place, key, revisions[key]
                )
            ]
            self.ledger.drills[key] = Drill(checked_at=timestamp(), passed=passed)
        workspace = self.settings.workspace
        for key, listed in revisions.items():
            if key in keys or f"packet {key}" in self.ledger.failures:
                self.attempt(f"packet {key}", copies.check_original, workspace, key, listed)
        if not keys:
            self.say("No drill is due.")

    def announce(self) -> None:
        if all(self.passed.values()):  # Whatever else was failing is no longer set up.
            for subject in self.ledger.failures.keys() - {*self.passed, *WATCHED, "webhook"}:
                self.ledger.record(subject, None)
        health = assess(self.settings, self.ledger)
        problems = {it["subject"]: it["message"] for it in health["problems"]}
        for subject in WATCHED:
            self.ledger.record(subject, problems.get(subject))
        if url := os.environ.get(webhook.VARIABLE):
            alerts = health["alerts"]
            self.attempt("webhook", webhook.announce, url, self.ledger, alerts, self.settings)
        elif not self.ledger.announced and "webhook" not in self.ledger.failures:
            self.ledger.outbox.clear()  # There has never been a webhook to keep them for.
