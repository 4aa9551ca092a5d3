"""Chromium, and a crawler for the site's links."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

from playwright.sync_api import sync_playwright
from selectolax.lexbor import LexborHTMLParser

from support.servers import program


@contextmanager
def chromium():
    """Snakemake cannot run inside Playwright's event loop, so build first."""
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )


@contextmanager
def visit(path, tail="", width=1366):
    """Open a file offline, and fail the test if a page throws or asks for anything but a file."""
    faults = []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.set_default_timeout(20_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith("file:") or faults.append(request.url)
        )
        page.goto(uri(path) + tail)
        yield page
    assert faults == []


def uri(path):
    return Path(path).resolve().as_uri()


def read_file(url):
    path = Path(url2pathname(urlsplit(url).path))
    return path.read_bytes() if path.is_file() else None


def crawl(start, fetch=read_file):
    """By each page that can be reached, the files that it links to. Any dead link fails."""

    @cache
    def parse(url):
        data = fetch(url)
        return None if data is None else LexborHTMLParser(data if url.endswith(".html") else "")

    links, waiting = {}, [start]
    while waiting:
        if (page := waiting.pop()) in links:
            continue
        links[page] = set()
        for element in parse(page).css("a[href], link[rel=stylesheet]"):
            url, anchor = urldefrag(urljoin(page, element.attrs["href"]))
            tree = parse(url := url.partition("?")[0])
            assert tree is not None, (page, url)
            # A script reads the address of a cell, and one that only leads on has no sections.
            if anchor and "/" not in anchor and not tree.css("noscript"):
                assert tree.css(f'[id="{anchor}"]'), (page, url, anchor)
            links[page].add(url)
        waiting += [link for link in links[page] if link.endswith(".html")]
    return links
