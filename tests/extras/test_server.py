import http.client
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import uvicorn

from kpibook.config.settings import load_settings
from kpibook.extras.serve.server import make_app
from support.commands import environment
from support.observatory import CTD, DATE
from support.quick import build
from support.servers import free_port, running, wait_for

API = "/api/v1/reports"


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(token=None):
            port = free_port()
            server = uvicorn.Server(
                uvicorn.Config(make_app(load_settings(), token), port=port, log_level="critical")
            )
            threading.Thread(target=server.run, daemon=True).start()
            stack.callback(setattr, server, "should_exit", True)
            wait_for(lambda: server.started)
            return stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}"))

        yield start


def test_the_api_serves_each_revision_with_its_caching(sealed, serve):
    bag, client = sealed, serve()
    revision = f"{API}/{DATE}/{bag.name}"
    manifest = client.get(f"{API}/manifest")
    assert (manifest.json()["latest_report"], manifest.headers["Cache-Control"]) == (
        DATE,
        "no-cache",
    )
    unchanged = {"If-None-Match": manifest.headers["ETag"]}
    assert client.get(f"{API}/manifest", headers=unchanged).status_code == 304
    assert client.get(revision).content == (bag / "data/report.json").read_bytes()
    assert "immutable" in client.get(revision).headers["Cache-Control"]
    assert (
        client.get(f"{revision}/download/kpi?format=csv").content
        == (bag / "data/kpi.csv").read_bytes()
    )
    row = client.get(f"{revision}/download/kpi?format=json").json()[4]
    assert (row["refDes"], row["pct_technical"], row["pct_climatology"]) == (CTD, 85.7, None)
    assert client.get(f"{revision}/download/kpi?format=xml").status_code == 400
    evidence = client.get(f"{revision}/evidence")
    assert evidence.headers["Cache-Control"] == "private, no-store"
    assert evidence.json()["evidence"]["revision"] == bag.name
    build("2026-08-04")
    assert client.get(f"{API}/manifest", headers=unchanged).status_code == 200


def test_a_revision_that_no_longer_reconciles_is_refused(sealed, serve):
    bag, client = sealed, serve()
    (bag / "data/kpi.csv").write_text("edited")
    for route in ("evidence", "download/kpi"):
        assert client.get(f"{API}/{DATE}/{bag.name}/{route}").status_code == 409


def test_nothing_unknown_or_outside_the_published_tree_is_reachable(sealed, serve):
    bag, port = sealed, serve().base_url.port
    Path("results/series").mkdir()
    Path("results/series/link.json").symlink_to(Path("config/config.yaml").resolve())
    for path in (
        f"{API}/2020-01-06/{bag.name}",
        f"{API}/{DATE}/{'0' * 16}",
        f"{API}/{DATE}/{bag.name}/download/daily_delivery",
        f"{API}/{DATE}/{bag.name}/download/..%2F..%2Fbagit",
        f"/published/{DATE}/{bag.name}/../../../{DATE}/kpi.csv",
        f"/{DATE}/kpi.csv",
        "/series/../../config/config.yaml",
        "/series/link.json",
        "/%2e%2e/config/config.yaml",
    ):
        connection = http.client.HTTPConnection("127.0.0.1", port)  # It sends a path as it is.
        connection.request("GET", path)
        assert connection.getresponse().status == 404, path
        connection.close()


def test_without_a_token_only_loopback_names_are_answered(site, serve):
    assert serve().get(f"{API}/manifest", headers={"Host": "rebound.example"}).status_code == 400


def test_in_shadow_the_api_answers_503(sealed, site, serve):
    site.configure(shadow=True)
    bag, client = sealed, serve()
    assert {
        client.get(f"{API}/{tail}").status_code for tail in ("manifest", f"{DATE}/{bag.name}")
    } == {503}


def test_with_a_token_every_route_of_the_command_needs_it(demo):
    port, revision = free_port(), next(demo.glob(f"results/published/{DATE}/*.zip")).stem
    command = ["kpibook", "serve", "--port", str(port)]
    with running(command, port, cwd=demo, env=environment(KPIBOOK_TOKEN="sesame")):
        for path in (
            "/",
            "/series/array/science.json",
            f"{API}/manifest",
            f"/published/{DATE}/{revision}.zip",
            f"/published/{DATE}/{revision}/data/index.html",
        ):
            url = f"http://127.0.0.1:{port}{path}"
            assert httpx.get(url).status_code == 401
            assert httpx.get(url, headers={"Authorization": "Bearer wrong"}).status_code == 401
            assert httpx.get(url, auth=("anyone", "sesame")).status_code == 200
            assert (
                "public"
                not in httpx.get(url, headers={"Authorization": "Bearer sesame"})
                .raise_for_status()
                .headers["Cache-Control"]
            )
