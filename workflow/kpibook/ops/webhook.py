"""Announce alerts, failures and recoveries, each once."""

import httpx

from kpibook.errors import UserError, count
from kpibook.ops.ledger import Event, Ledger

VARIABLE = "KPIBOOK_WEBHOOK_URL"
"""In the environment, since such a URL is itself the secret."""


def announce(url: str, ledger: Ledger, alerts: list[dict[str, str]], timeout: float) -> str:
    """An event leaves the outbox only when it is accepted. Its id lets a receiver drop a repeat."""
    known = {*ledger.announced, *(event.id for event in ledger.outbox)}
    ledger.outbox += [
        Event(id=it.id, kind="failure", text=it.message)
        for it in ledger.failures.values()
        if it.id not in known
    ]
    ledger.outbox += [
        Event(id=it["id"], kind="alert", text="{subject}: {message}. {advice}".format(**it))
        for it in alerts
        if it["id"] not in known
    ]
    waiting = len(ledger.outbox)
    while ledger.outbox:
        if cause := _post(url, ledger.outbox[0], timeout):
            raise UserError(
                f"The webhook failed ({cause}). Its events wait for the next run. Check {VARIABLE}."
            )
        ledger.announced.append(ledger.outbox.pop(0).id)
    return f"Announced {count(waiting, 'event')}."


def _post(url: str, event: Event, timeout: float) -> str | None:
    """Why it was not accepted, in words that do not hold the URL."""
    headers = {"Idempotency-Key": event.id}
    try:
        reply = httpx.post(url, json=event.model_dump(), headers=headers, timeout=timeout)
    except (httpx.HTTPError, httpx.InvalidURL):
        return "no answer"
    return None if reply.is_success else f"HTTP {reply.status_code}"
