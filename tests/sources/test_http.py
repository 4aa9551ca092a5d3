"""No reply can take more memory than its limit allows, however it is packed."""

import gzip
import tracemalloc
from contextlib import closing

import httpx
import pytest

from kpibook.extras.demo.archive import Handler
from kpibook.sources.http import FetchError, Server
from support.servers import serving

MIB = 2**20


@pytest.fixture(scope="module")
def fetch():
    """Gets a body that is served in an encoding, with a limit of 1 MiB."""
    served = {}

    class Packed(Handler):
        def do_GET(self):
            assert self.headers["Accept-Encoding"] == "gzip"
            self.reply(200, served["body"], Content_Encoding=served["encoding"])

    def fetch(body, encoding):
        served.update(body=body, encoding=encoding)
        with closing(Server(5, max_bytes=MIB)) as server:
            return server.get(httpx.URL(url), bytes)[0]

    with serving(Packed) as url:
        yield fetch


def test_a_reply_is_unpacked_as_often_as_it_was_packed(fetch):
    once = gzip.compress(page := b"x" * MIB)
    assert fetch(page, "identity") == fetch(once, "GZIP") == page
    assert fetch(gzip.compress(once), "gzip, gzip") == page


@pytest.mark.parametrize("times", [1, 2])
def test_a_small_reply_that_unpacks_to_much_is_refused_in_little_memory(fetch, times):
    body = gzip.compress(bytes(32 * MIB), 1)
    body = gzip.compress(body) if times == 2 else body
    fetch(b"", "identity")  # So that no import is counted.
    tracemalloc.start()
    try:
        with pytest.raises(FetchError, match="over the limit of 1 MiB"):
            fetch(body, ", ".join(["gzip"] * times))
        assert tracemalloc.get_traced_memory()[1] < 8 * MIB
    finally:
        tracemalloc.stop()


def test_a_reply_whose_gzip_is_cut_short_is_not_taken_for_a_short_page(fetch):
    with pytest.raises(FetchError, match="cut short"):
        fetch(gzip.compress(bytes(range(256)) * 100)[:-20], "gzip")
