"""A loopback service that answers, refuses, hangs or talks nonsense, as it is told."""

import threading
from contextlib import contextmanager
from datetime import date, timedelta
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from kpibook.config.settings import load_settings
from kpibook.extras.demo.archive import Handler
from kpibook.extras.demo.witnesses import format_availability
from kpibook.sources.source import Question
from kpibook.weeks import Window
from support.observatory import CAMERA, CTD, OBS, WEEKS
from support.servers import serving

HANG, CUT = "hang", "cut"


@contextmanager
def service():
    """`replies` has a body, a status, HANG or CUT for each path. Any other path is 404."""
    state, released = SimpleNamespace(replies={}, asked=[]), threading.Event()

    class Service(Handler):
        def do_GET(self):
            parts = urlsplit(self.path)
            state.asked.append((parts.path, parse_qs(parts.query)))
            reply = state.replies.get(parts.path, 404)
            if reply == HANG:
                released.wait()
            elif reply == CUT:
                self.reply(200, b"{", Content_Length="99")
            else:
                return self.reply(reply) if isinstance(reply, int) else self.reply(200, reply)
            self.close_connection = True
            return None

        def reply(self, status, body=b"", **headers):
            super().reply(
                status, body, **{k.replace("_", "-"): value for k, value in headers.items()}
            )

    with serving(Service) as state.url:
        try:
            yield state
        finally:
            released.set()


def ask(witness, instruments=(CTD, CAMERA, OBS), weeks=WEEKS, **settings):
    return witness.ask(Question(instruments, Window.of(weeks), load_settings(settings)))


def availability(slow, fast, station="SYN01", channel="HHZ"):
    """MUSTANG's reply for the days from 13 July. None is a day that it has not computed."""
    return format_availability(
        {
            (station, name, date(2026, 7, 13) + timedelta(number)): value
            for name, values in (("MHZ", slow), (channel, fast))
            for number, value in enumerate(values)
            if value is not None
        }
    )
