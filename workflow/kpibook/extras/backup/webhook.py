"""Announce alerts, failures and recoveries, each once."""

import html
import re
import time
from typing import Any

import httpx

from kpibook.config.settings import Settings
from kpibook.errors import UserError, count
from kpibook.extras.backup.ledger import Announcement, Ledger
from kpibook.sources.http import MAX_RETRY_AFTER_SECONDS, TRIES, read_retry_after

VARIABLE = "KPIBOOK_WEBHOOK_URL"
"""In the environment, since such a URL is itself the secret."""
PAUSE_SECONDS = 1.0
"""Between posts. Slack takes about one a second."""

_HOSTS = {
    "slack": r"hooks\.slack(-gov)?\.com",
    "teams": r".*\.(webhook\.office|logic\.azure|powerplatform)\.com",
}


def announce(url: str, ledger: Ledger, alerts: list[dict[str, str]], settings: Settings) -> str:
    """An event leaves the outbox only when it is accepted. Its id lets a receiver drop a repeat."""
    known = {*ledger.announced, *(event.id for event in ledger.outbox)}
    ledger.outbox += [
        Announcement(id=it.id, kind="failure", text=it.message)
        for it in ledger.failures.values()
        if it.id not in known
    ]
    for alert in alerts:
        # One that has got worse since it was acknowledged is news again.
        key = "-worse-".join(filter(None, [alert["id"], alert.get("worse_since")]))
        if key not in known:
            text = "{subject}: {message}. {advice}".format(**alert)
            ledger.outbox.append(Announcement(id=key, kind="alert", text=text))
    waiting = len(ledger.outbox)
    while ledger.outbox:
        if cause := _post(url, ledger.outbox[0], settings):
            raise UserError(
                f"The webhook failed ({cause}). Its events wait for the next run. Check {VARIABLE}."
            )
        ledger.announced.append(ledger.outbox.pop(0).id)
        time.sleep(PAUSE_SECONDS * bool(ledger.outbox))
    return f"Announced {count(waiting, 'event')}."


def choose_format(url: str) -> str:
    host = httpx.URL(url).host
    return next((name for name, hosts in _HOSTS.items() if re.fullmatch(hosts, host)), "plain")


def _shape(event: Announcement, form: str) -> dict[str, Any]:
    """In each, the text stays text: it can hold a curated note, which must not ping or link."""
    if form == "slack":
        return event.model_dump() | {"text": html.escape(event.text, quote=False), "mrkdwn": False}
    if form == "teams":
        block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": event.text}]}
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {"type": "message", "attachments": [attachment]}
    return event.model_dump()


def _post(url: str, event: Announcement, settings: Settings) -> str | None:
    """Why it was not accepted, in words that do not hold the URL."""
    headers = {"Idempotency-Key": event.id}
    for tries in range(1, TRIES + 1):
        try:
            body = _shape(event, settings.webhook_format or choose_format(url))
            with httpx.stream(
                "POST", url, json=body, headers=headers, timeout=settings.timeout_seconds
            ) as reply:
                pause = read_retry_after(reply)  # The body could be any size, and is never read.
        except (httpx.HTTPError, httpx.InvalidURL):
            return "no answer"
        if pause > MAX_RETRY_AFTER_SECONDS and not reply.is_success:
            return f"HTTP {reply.status_code}: it asks for a pause of {pause:.0f} s"
        is_busy = reply.status_code == 429 or (reply.status_code == 503 and pause)
        if not is_busy or tries == TRIES:
            break
        time.sleep(max(pause, PAUSE_SECONDS))
    return None if reply.is_success else f"HTTP {reply.status_code}"
