"""Webhooks and S3 servers that are stricter than a plain one."""

import base64
import hashlib
import json
import uuid
from types import SimpleNamespace

import httpx
import pytest

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.extras.backup import webhook
from kpibook.extras.backup.ledger import Announcement, Ledger
from kpibook.extras.demo.archive import Handler
from kpibook.sources import http
from support.servers import serving

TEXT = "<!channel> a & *b*"


@pytest.fixture
def receiver(monkeypatch):
    """Takes a post a second, by a clock that only sleeping moves. `replies` come first."""
    state = SimpleNamespace(now=0.0, posts=[], replies=[])

    def sleep(seconds):
        state.now += seconds

    class Hook(Handler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            assert not state.posts or state.now - state.posts[-1][0] >= 1
            status, headers = state.replies.pop(0) if state.replies else (200, {})
            state.posts += [(state.now, body)] * (status == 200)
            self.reply(status, **headers)

    def announce(events, **settings):
        state.ledger = Ledger(
            outbox=[Announcement(id=str(n), kind="alert", text=TEXT) for n in range(events)]
        )
        return webhook.announce(url, state.ledger, [], Settings(**settings))

    for module in (webhook, http):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=sleep))
    state.announce = announce
    with serving(Hook) as url:
        yield state


def test_posts_are_a_second_apart_and_wait_as_long_as_they_are_asked_to(receiver):
    receiver.replies += [(200, {}), (429, {"Retry-After": "30"}), (503, {"Retry-After": "5"})]
    assert receiver.announce(3) == "Announced 3 events."
    assert receiver.posts == [
        (when, {"id": str(n), "kind": "alert", "text": TEXT}) for n, when in enumerate([0, 36, 37])
    ]


def test_the_body_of_a_reply_is_never_read(receiver):
    receiver.replies.append((200, {"Content-Length": str(2**40)}))
    assert receiver.announce(1, timeout_seconds=1) == "Announced 1 event."


@pytest.mark.parametrize(
    ("replies", "said"),
    [([(429, {"Retry-After": "3600"})], "pause of 3600 s"), ([(429, {})] * 3, "HTTP 429")],
)
def test_a_receiver_that_stays_busy_leaves_the_events_for_the_next_run(receiver, replies, said):
    receiver.replies += [(200, {}), *replies]
    with pytest.raises(UserError, match=said):
        receiver.announce(3)
    assert (receiver.ledger.announced, len(receiver.ledger.outbox)) == (["0"], 2)
    assert receiver.now < 10


def test_slack_gets_escaped_text_and_teams_an_adaptive_card(receiver):
    receiver.announce(1, webhook_format="Slack")
    receiver.now += 1
    receiver.announce(1, webhook_format="teams")
    (_, slack), (_, teams) = receiver.posts
    assert (slack["text"], slack["mrkdwn"]) == ("&lt;!channel&gt; a &amp; *b*", False)
    (attachment,) = teams["attachments"]
    assert (teams["type"], attachment["contentType"], attachment["content"]["type"]) == (
        "message",
        "application/vnd.microsoft.card.adaptive",
        "AdaptiveCard",
    )
    assert attachment["content"]["body"][0]["inlines"] == [{"type": "TextRun", "text": TEXT}]


@pytest.mark.parametrize(
    ("url", "form"),
    [
        ("https://hooks.slack.com/services/T/B/x", "slack"),
        ("https://team.webhook.office.com/webhookb2/x", "teams"),
        ("https://prod-1.westus.logic.azure.com:443/workflows/x", "teams"),
        ("https://a.b.environment.api.powerplatform.com/powerautomate/x", "teams"),
        ("https://example.org/hooks.slack.com", "plain"),
    ],
)
def test_the_format_follows_from_the_host(url, form):
    assert webhook.choose_format(url) == form


@pytest.fixture
def other_s3(s3, monkeypatch):
    """A versioned bucket on a server that has no policies, ACLs or newer checksums.

    `strangers` gives the status for each method of a request with no credentials, or None to
    let it through.
    """
    state = SimpleNamespace(name=f"vault-{uuid.uuid4().hex}", strangers={"GET": 403, "PUT": 403})
    s3.create_bucket(Bucket=state.name)
    s3.put_bucket_versioning(Bucket=state.name, VersioningConfiguration={"Status": "Enabled"})

    class Server(Handler):
        def refuse(self, status, code):
            self.reply(status, f"<Error><Code>{code}</Code></Error>".encode())

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            is_modern = any(
                "checksum" in name.lower() or "trailer" in name.lower() for name in self.headers
            )
            if is_modern or self.path.endswith(("?policy", "?acl")):
                return self.refuse(501, "NotImplemented")
            if "Authorization" not in self.headers:
                status = state.strangers[self.command]
                return self.refuse(status, "Refused") if status else self.reply(200)
            if (
                body
                and self.headers["Content-MD5"]
                != base64.b64encode(hashlib.md5(body).digest()).decode()
            ):
                return self.refuse(400, "BadDigest")
            real = client.request(
                self.command,
                s3.meta.endpoint_url + self.path,
                content=body,
                headers=dict(self.headers),
            )
            return self.reply(real.status_code, real.content)

        do_PUT = do_GET  # noqa: N815

    monkeypatch.setenv("TEST_KEY", "key")
    with httpx.Client() as client, serving(Server) as url:
        state.place = {"url": f"s3://{state.name}", "endpoint": url}
        state.place |= dict.fromkeys(["access_key_env", "secret_key_env"], "TEST_KEY")
        yield state


def test_such_a_server_keeps_an_archive(sealed, other_s3, site, kpibook):
    site.configure(archives=[{"url": "disk"}, other_s3.place], max_report_age_days=99_999)
    assert f"archive 2: {sealed.parent.name}/{sealed.name} was restored and replayed" in kpibook(
        "maintain"
    )


@pytest.mark.parametrize(
    ("strangers", "said"),
    [({"GET": None}, "is public"), ({"PUT": None}, "is public"), ({"GET": 418}, "Refused")],
)
def test_it_must_be_seen_to_turn_strangers_away(
    sealed, other_s3, s3, site, kpibook, strangers, said
):
    other_s3.strangers |= strangers
    site.configure(archives=[{"url": "disk"}, other_s3.place])
    assert said in kpibook("maintain", status=1)
    held = [entry["Key"] for entry in s3.list_objects_v2(Bucket=other_s3.name)["Contents"]]
    assert held == ["private-check.txt"]
