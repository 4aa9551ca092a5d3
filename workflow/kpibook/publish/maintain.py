"""`kpibook maintain`: preserve, publish, drill, announce. A failed step stops no other."""

import os
from collections.abc import Callable
from functools import partial

import httpx

from kpibook.config.settings import Destination, Settings
from kpibook.errors import UserError, count
from kpibook.evidence.manifest import Manifest
from kpibook.publish import copies
from kpibook.publish.health import WATCHED, assess
from kpibook.publish.ledger import Drill, Event, Ledger, edit_ledger
from kpibook.publish.site import check_public, publish_site
from kpibook.publish.targets import Target, identify, open_target
from kpibook.weeks import timestamp

WEBHOOK_VARIABLE = "KPIBOOK_WEBHOOK_URL"
"""In the environment, since such a URL is itself the secret."""


def maintain(settings: Settings, say: Callable[[str], None]) -> bool:
    """Whether every step passed."""
    results, done = settings.results_dir, {}
    manifest = Manifest.read(results / "published")
    with edit_ledger(results) as ledger:

        def attempt(subject: str, step: Callable[[], str | None]) -> bool:
            try:
                outcome, problem = step(), None
            except UserError as error:
                outcome = problem = str(error)
            if outcome:
                say(outcome)
            ledger.record(subject, problem)
            done[subject] = problem is None
            return done[subject]

        def on_copy(
            number: int, destination: Destination, step: Callable[[Target], str]
        ) -> Callable[[], str]:
            return lambda: step(open_target(copies.label_copy(number), destination))

        is_set_up = settings.archives and attempt(
            "archives", partial(copies.insist_independent, settings)
        )
        archives = list(enumerate(settings.archives, 1)) if is_set_up else []
        for number, it in archives:
            attempt(
                copies.label_copy(number),
                on_copy(number, it, lambda copy: copies.preserve(results, copy, ledger)),
            )

        if settings.shadow or not settings.publish or not manifest.periods:
            say(
                "Not published: "
                + ("`shadow` is on." if settings.shadow else "there is no site, or no report.")
            )
        elif attempt("site", partial(publish_site, settings)) and settings.public_url:
            attempt("public URL", partial(check_public, settings))

        if archives and (key := copies.choose_drill(manifest, ledger, settings.archives)):
            step = partial(copies.drill, key=key, listed=copies.list_revisions(manifest)[key])
            passed = [
                identify(it)
                for n, it in archives
                if attempt(f"{copies.label_copy(n)} drill", on_copy(n, it, step))
            ]
            ledger.drills[key] = Drill(checked_at=timestamp(), passed=passed)
        else:
            say("No drill is due." if archives else "No archive copies were kept or drilled.")

        if all(done.values()):  # Whatever else was failing is no longer set up.
            for subject in ledger.failures.keys() - {*done, *WATCHED, "webhook"}:
                ledger.record(subject, None)
        health = assess(settings, ledger)
        problems = {it["subject"]: it["message"] for it in health["problems"]}
        for subject in WATCHED:
            ledger.record(subject, problems.get(subject))
        attempt("webhook", partial(_announce, ledger, health["alerts"], settings.timeout_seconds))
    return all(done.values())


def _announce(ledger: Ledger, alerts: list[dict[str, str]], timeout: float) -> str | None:
    """An event leaves the outbox only when it is accepted. Its id lets a receiver drop a repeat."""
    url = os.environ.get(WEBHOOK_VARIABLE)
    if not url:
        ledger.outbox.clear()
        return None
    known = {*ledger.announced, *(event.id for event in ledger.outbox)}
    ledger.outbox += [
        Event(id=it["id"], kind="alert", text=f"{it['subject']}: {it['message']}. {it['advice']}")
        for it in alerts
        if it["id"] not in known
    ]
    sent = 0
    while ledger.outbox:
        event = ledger.outbox[0]
        try:
            reply = httpx.post(
                url, json=event.model_dump(), headers={"Idempotency-Key": event.id}, timeout=timeout
            )
            cause = None if reply.is_success else f"HTTP {reply.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL):
            cause = "no answer"
        if cause:
            raise UserError(
                f"The webhook failed ({cause}). Its events are kept for the next run. "
                f"Check {WEBHOOK_VARIABLE}."
            )
        ledger.announced.append(ledger.outbox.pop(0).id)
        sent += 1
    return f"Announced {count(sent, 'event')}."
