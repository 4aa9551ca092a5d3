"""Announce alerts, failures and recoveries, each once."""

import html
import re
import time
from functools import partial
from typing import Any

import httpx

from kpibook.config.settings import Settings
from kpibook.errors import UserError, count
from kpibook.extras.backup.ledger import Announcement, Ledger
from kpibook.sources.http import MAX_RETRY_AFTER_SECONDS, FetchError, retry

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
        Announcement(id=failure.id, kind="failure", text=failure.message)
        for failure in ledger.failures.values()
        if failure.id not in known
    ]
    for alert in alerts:
        # One that has got worse since it was acknowledged is news again.
        key = "-worse-".join(filter(None, [alert["id"], alert.get("worse_since")]))
        if key not in known:
            text = "{subject}: {message}. {advice}".format(**alert)
            ledger.outbox.append(Announcement(id=key, kind="alert", text=text))
    waiting = len(ledger.outbox)
    while ledger.outbox:
        post = partial(_post, url, ledger.outbox[0], settings)
        try:
            retry(post, _is_busy, backoff=lambda _: PAUSE_SECONDS)
        except FetchError as cause:
            raise UserError(
                f"The webhook failed ({cause}). Its events wait for the next run. Check {VARIABLE}."
            ) from None
        ledger.announced.append(ledger.outbox.pop(0).id)
        if ledger.outbox:
            time.sleep(PAUSE_SECONDS)
    return f"Announced {count(waiting, 'event')}."


def choose_format(url: str) -> str:
    host = httpx.URL(url).host
    return next((name for name, hosts in _HOSTS.items() if re.fullmatch(hosts, host)), "plain")


def _shape(event: Announcement, form: str) -> dict[str, Any]:
    """The text always stays text: it can hold a curated note, which must not ping or link."""
    if form == "slack":
        return event.model_dump() | {"text": html.escape(event.text, quote=False), "mrkdwn": False}
    if form == "teams":
        block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": event.text}]}
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {"type": "message", "attachments": [attachment]}
    return event.model_dump()


def _is_busy(error: BaseException) -> bool:
    return isinstance(error, FetchError) and (error.status == 429 or error.pause > 0)


def _post(url: str, event: Announcement, settings: Settings) -> None:
    """Raises a FetchError, whose words do not hold the URL, unless the event is accepted."""
    headers, timeout = {"Idempotency-Key": event.id}, settings.timeout_seconds
    try:
        body = _shape(event, settings.webhook_format or choose_format(url))
        with httpx.stream("POST", url, json=body, headers=headers, timeout=timeout) as reply:
            if reply.is_success:  # The body could be any size, and is never read.
                return
    except (httpx.HTTPError, httpx.InvalidURL):
        raise FetchError("no answer") from None
    if (error := FetchError.of(reply)).pause > MAX_RETRY_AFTER_SECONDS:
        raise FetchError(f"{error}: it asks for a pause of {error.pause:.0f} s")
    raise error
