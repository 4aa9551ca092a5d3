"""The front door, and the pages of instruments, lenses and receipts."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser
from starlette.testclient import TestClient

from kpibook.config.settings import load_settings
from kpibook.extras.serve.server import make_app
from kpibook.model.metrics import METRICS
from kpibook.runner.inputs import Inputs
from kpibook.runner.site import write_site
from kpibook.scoring.series import list_turnovers
from kpibook.views.charts import trace_bars
from kpibook.views.html import _environment
from kpibook.views.site.lenses import Trend
from support.browser import crawl, uri, visit
from support.commands import shell
from support.observatory import CAMERA, CTD, DATE, OBS, add_row
from support.quick import build, find_packet
from support.reports import snapshot
from support.steps import build_july


def test_no_link_is_dead_as_files_served_or_published(demo, copy_here, kpibook):
    copy_here(demo)
    first = find_packet(DATE).name
    add_row("instrument_status", "SY03RISE-SF03A-2B-NUTNRA903,failed,2026-07-27,,,")
    build()
    build("fy-2026-q3")
    kpibook("publish", "site")
    client = TestClient(make_app(load_settings(), None))

    def fetch(url):
        return reply.content if (reply := client.get(url)).status_code == 200 else None

    sites = []
    for top, *how in ((uri("results"),), (uri("site"),), ("http://localhost", fetch)):
        links = crawl(f"{top}/index.html", *how)
        sites.append(
            {page[len(top) :]: {link[len(top) :] for link in links[page]} for page in links}
        )
    assert sites[0] == sites[1] == sites[2]
    pages = {f"/{path.relative_to('site')}" for path in Path("site").glob("**/*.html")}
    # Only a cell's script leads to these.
    assert {Path(path).parts[1] for path in pages - sites[0].keys()} == {"receipts"}
    for page, links in sites[0].items():
        only_leads_on = re.fullmatch(r"/current/.*|/receipts/[-\d]+/\w+\.html", page)
        assert "/index.html" in links or only_leads_on, page
        if packet := re.match(r"/published/([-\w]+)/(\w+)", page):
            bundle = f"/current/{packet[1]}-{packet[2]}-bundle.zip"
            offered = bundle if packet[1] == "fy-2026-q3" else f"{packet[0]}.zip"
            assert {link for link in links if link.endswith(".zip")} == {offered}
            assert any(link.startswith(f"{packet[0]}/data/notebooks/") for link in links)
    for name in (DATE, "fy-2026-q3"):
        assert len(crawl(uri(f"results/{name}/index.html"))) > len(sites[0])

    [bundle] = (link for link in sites[0]["/index.html"] if "fy-2026-q3" in link and ".zip" in link)
    Path("download.zip").write_bytes(fetch(f"http://localhost{bundle}"))
    assert Path("download.zip").read_bytes() == Path(f"site{bundle}").read_bytes()
    kpibook("verify", "download.zip")

    revision = f"/published/{DATE}/{first}"
    assert {f"{revision}/data/{name}" for name in ("checks.csv", "notebooks/report.html")} <= (
        sites[0][f"{revision}/data/notebooks/reconcile.html"]
    )
    assert b"the synthetic observatory" in fetch(
        f"http://localhost{revision}/data/notebooks/score_qartod.html"
    )
    for path, name in ((".zip", f"{first}.zip"), ("/data/kpi.xlsx", "kpi.xlsx")):
        saved = client.get(f"http://localhost{revision}{path}").headers["Content-Disposition"]
        assert saved.endswith(f'filename="{DATE}-{name}"')


def test_the_site_keeps_a_bundle_of_each_current_or_sent_period(share, kpibook):
    def list_bundles():
        return {path.name: path.stat().st_mtime_ns for path in Path("results").glob("*/*.zip")}

    def draw():
        write_site(Inputs.of("", load_settings()))

    share(build, build_july)
    sent = find_packet("2026-07")
    draw()
    before = list_bundles()
    kpibook("sent", "2026-07")
    assert list_bundles() == before
    packets = []
    for cause in ("Trawled", "Flooded"):
        with Path("config/causes.csv").open("w") as file:
            file.write(f"refDes,start_date,end_date,cause\n{CTD},2026-07-06,,{cause}\n")
        build("2026-07")
        draw()
        packets.append(find_packet("2026-07"))
    superseded, current = packets
    assert list_bundles().keys() == {f"2026-07-{kept.name}-bundle.zip" for kept in (sent, current)}
    with visit(current / "data/index.html") as page:
        offers = page.locator("#standing :is(.bundle, .unbundled):visible")
        expect(offers).to_have_text(["Download with its reports (ZIP)"])
        page.goto(uri(superseded / "data/index.html"))
        expect(offers).to_contain_text([f"kpibook bundle 2026-07/{superseded.name}"])


def test_an_auditor_goes_from_a_periods_headline_to_files_and_flags(share, kpibook):
    share(build, build_july)
    add_row("instrument_status", f"{CTD},reduced,2026-07-27,,1 MiB,")
    kpibook("run")
    with visit("results/current/2026-07.html") as page:
        page.get_by_text("Where the points went").click()
        page.locator("#drivers .technical a").first.click()
        page.locator("dialog .chosen").get_by_text("Its days and files").click()
        week = page.locator("section:target")
        expect(week.locator("h2")).to_contain_text("CTDPFB901, the week to 2026-07-27")
        expect(week.locator(".days .low")).to_have_text(re.compile("Tue 2026-07-2100"))
        expect(week.locator(".days tr").last).to_contain_text("6,291,456")
        assert re.findall(
            r"1\.0M +CTDPFB901\S*_202607(\d\d)T", week.locator("pre").inner_text()
        ) == [*("20", "22", "23", "24", "25", "26")]
        last = page.locator(f'[id="{DATE}"] .flags tr').nth(-2)
        assert last.inner_text().split() == [
            "temp",
            "2026-08-02",
            "9",
            "0",
            "0",
            "1",
            "0",
            "0",
            "10%",
        ]
        # Both revisions share this page, and the edit changed only the last week's C1.
        expect(week.locator(".sums i")).to_have_count(0)
        expect(page.locator(f'[id="{DATE}"] .total')).to_have_text("tempWeek630070010%")
        expect(page.locator(f'[id="{DATE}"] .sums dd')).to_contain_text(
            [
                "In the current version: 700.0% 7,340,032 bytes delivered ÷ 1,048,576 expected",
                re.compile(r"earlier version \w{8} .* 100.0% 7,340,032 .* ÷ 7,340,032 expected"),
                "63 ÷ 70 for temp = 90.0%",
                "100.0% 7,340,032 bytes delivered ÷ 7,340,032 expected",
            ]
        )
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.locator(".scroll").last.evaluate("box => box.scrollWidth == box.clientWidth")


def test_a_manager_finds_why_c2_stepped_and_what_an_instrument_did(imported):
    with visit(imported / "results/index.html") as page:
        found = page.locator("#find li:visible a")
        for words, size in {"Axial cameras": 3, "phsen 101": 1, "SF01A-2D": 1, "phone": 0}.items():
            page.get_by_label("Find an instrument").fill(words)
            expect(found).to_have_count(size)
        page.get_by_label("Find an instrument").fill("pH")
        assert {name.partition(",")[0] for name in found.all_inner_texts()} == {"pH sensor"}
        page.get_by_label("Find an instrument").fill("offshore hydroph")
        expect(found).to_have_text(["Hydrophone, Oregon Offshore seafloor (HYDBBA105)"])
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Hydrophone, Oregon Offshore seafloor (HYDBBA105)")
        expect(page.locator(".card.technical")).to_contain_text("Marked as failed")
        expect(page.locator("#now")).to_contain_text("Incident")
        events = page.locator(".event")
        expect(events.filter(has_text="lost data in 20 weeks with a typed score")).to_have_count(1)
        expect(events.filter(has_text="Typed in as 100%: Navy diversion")).to_contain_text("C3")
        assert ".csv" not in page.locator("main").inner_text()
        page.go_back()
        expect(found).to_have_count(1)

        page.goto(uri(imported / "results/lenses/array.html"))
        chart = page.locator(".tall.science")
        expect(chart.locator(".scale span")).to_have_text(["100%", "95%", "90%"])
        expect(chart.locator("figcaption")).to_contain_text("instruments joined or left")
        step = chart.locator(".turnovers", has_text="week to 2026-04-13")
        expect(step).to_contain_text(re.compile("C2 fell by .* because .*three instruments"))
        step.locator("summary").click()
        expect(step.get_by_text("Joined: Radiometer, Axial Base profiler")).to_be_visible()


def test_a_typed_score_never_passes_for_a_measured_one(imported):
    """The seismometers are typed in as 100, and PRESTA301 shares a node with one."""
    with visit(imported / "results/lenses/class-obsbb.html", width=390) as page:
        expect(page.locator(".card.technical")).to_contain_text("100.0% typed in, not measured")
        expect(page.locator(".tall.technical path.typed")).to_be_visible()
        expect(page.locator(".members .score:visible").nth(3)).to_have_text("100.0 typed in")
        [sensor] = imported.glob("results/instruments/*PRESTA301.html")
        page.goto(uri(sensor))
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.locator("#neighbours summary").click()
        strip = page.locator("#neighbours .lane", has_text="OBSBBA303").locator(".track")
        expect(strip.locator(".typed")).to_be_visible()
        strip.hover()
        expect(page.locator(".head output")).to_contain_text("(OBSBBA303) 100 typed in")
        strip.click()
        expect(page.locator("h1")).to_contain_text("OBSBBA303")
        expect(page.locator("tr:target")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("first", "second", "told"),
    [
        (
            [90, 88],
            [0, None],
            "rose by 43.0 because a silent instrument left the mean. The others fell by 2.0",
        ),
        (
            [90, 20],
            [80, None],
            "fell by 65.0 although an instrument scoring 80% left the mean. "
            "The others fell by 70.0",
        ),
        (
            [90, 70],
            [None, 60],
            "fell by 25.0 partly because an instrument scoring 60% joined the mean. "
            "The others fell by 20.0",
        ),
        (
            [90, None],
            [None, 60],
            "fell by 30.0 because an instrument scoring 90% left the mean, "
            "and an instrument scoring 60% joined it",
        ),
    ],
)
def test_a_turnover_is_told_in_plain_words(first, second, told):
    tenths = 10 * pd.DataFrame([first, second], ["A", "B"], ["2026-07-13", "2026-07-20"], float)
    trend = Trend(tenths, tenths.astype(str))
    parts = _environment().get_template("site/parts.html").module
    sentence = parts.tell_turnover(trend, *trend.turnovers, "technical")
    assert sentence.strip() == f"In the week to 2026-07-20, C1 {told}."


def test_a_lens_gives_the_period_means_of_the_published_pivots(summer):
    """July's four weeks are all in the report of August."""
    write_site(Inputs.of("", load_settings()))
    pivots = (pd.read_csv(f"old/reports/{DATE}/kpi_pivot_{metric}.csv") for metric in METRICS)
    july = [pivot.iloc[-1].filter(like="2026-07").astype(float).mean() for pivot in pivots]
    page = LexborHTMLParser(Path("results/lenses/array.html").read_bytes())
    rows = [[cell.text(deep=False) for cell in row.iter()] for row in page.css("#periods tr")]
    assert ["2026-07", *(f"{mean:.1f}" for mean in july)] in rows


def test_an_instruments_events_lie_on_the_axis_of_its_scores(demo):
    with visit(demo / "results/instruments/SY02VENT-MJ02C-03-OPTAAD902.html") as page:
        track = page.locator(".high .track").nth(2).bounding_box()
        # The record has 154 days from 2 March, and it was marked failed for 49 from 27 April.
        wanted = [track["x"] + track["width"] * 56 / 154, track["width"] * 49 / 154]
        for shape in (".high .lost", ".high .empty", "i.incident", "i.curated"):
            box = page.locator(shape).first.bounding_box()
            assert np.allclose([box["x"], box["width"]], wanted, atol=1.5), shape
        expect(page.locator(".lane", has_text="Incident")).to_contain_text("Synthetic: flooded")
        page.locator(".high .lost").first.click()
        row = page.locator("tr:target")
        expect(row).to_contain_text("2026-05-25")
        row.get_by_role("link", name="0.0").click()
        expect(page.locator("dialog .chosen")).to_contain_text("C3 Retention0.0%")


def test_a_run_rewrites_only_the_pages_that_change_and_brings_back_any_that_is_lost(
    sealed, kpibook
):
    def stamp():
        drawn = load_settings().workspace.list_drawn()
        return {name: Path("results", name).stat().st_mtime_ns for name in drawn if ".html" in name}

    kpibook("run")
    before = stamp()
    add_row("instrument_overrides", f"{OBS},2026-07-27,,50,50,exclude,")
    kpibook("run")
    assert {name for name, time in stamp().items() if before.get(name) != time} == {
        *(f"instruments/{OBS}.html", f"current/{DATE}.html"),
        *(f"lenses/{lens}.html" for lens in ("array", "class-obsbb", "site-sy02test")),
        f"receipts/{DATE}/{find_packet(DATE).name}.html",
        *(name for name in before if name.startswith("receipts/") and OBS in name),
    }
    lost = {path: path.read_bytes() for path in Path("results").glob(f"**/{CAMERA}.html")}
    assert len(lost) == 2
    for path in lost:
        path.unlink()
    kpibook("run")
    assert {path: path.read_bytes() for path in lost} == lost
    Path(f"results/instruments/{CAMERA}.html").write_text("edited")
    kpibook("sent", DATE)
    assert {path: path.read_bytes() for path in lost} == lost


def test_receipts_that_are_drawn_on_several_cores_are_those_that_one_draws(
    demo, copy_here, monkeypatch
):
    copy_here(demo)
    shutil.rmtree(receipts := Path("results/receipts"))
    monkeypatch.setattr("threading.active_count", lambda: 2)  # So this process does not fork.
    write_site(Inputs.of("", load_settings()))
    in_turn = snapshot(receipts)
    assert len({path.parts[0] for path in in_turn if path.name == "index.html"}) > 1
    shutil.rmtree(receipts)
    shell("kpibook", "publish", "site")
    assert snapshot(receipts) == in_turn


def test_a_mean_that_lacks_an_unobserved_instrument_is_marked_on_its_pages(site, kpibook):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    kpibook("run", "--allow-incomplete")
    pages = [*Path("results").glob("lenses/*"), *Path("results").glob("instruments/*")]
    marked = {path.stem for path in pages if "Incomplete: 1 instrument" in path.read_text()}
    assert marked == {"array", "site-sy01test", "class-camds", CAMERA}


def test_a_nodes_incident_gives_each_instrument_its_own_status_and_cause(demo, copy_here, kpibook):
    copy_here(demo)
    row = "SY02VENT-MJ02B-01-CTDPFB902,failed,2026-06-08,2026-06-29,,Trawled -- ask about the bill"
    add_row("instrument_status", row)
    kpibook("run")
    own, neighbour = (
        Path(f"results/instruments/SY02VENT-MJ02B-{name}.html").read_text()
        for name in ("01-CTDPFB902", "02-TMPSFA902")
    )
    assert "Recorded as failed. Cause: Trawled." in own
    assert "the bill" not in own
    assert ("Recorded as" in neighbour, "Trawled" in neighbour) == (False, False)


def test_a_turnover_is_told_apart_from_what_the_instruments_did():
    weeks = ["2026-07-13", "2026-07-20", "2026-07-27", "2026-08-03"]
    scores = {"A": [1000, 900, np.nan, 900], "B": [np.nan, 500, np.nan, np.nan]}
    joined, left = list_turnovers(pd.DataFrame(scores, weeks).T)
    assert (joined.week, joined.joined, joined.step, joined.points) == (weeks[1], ["B"], -30, -20)
    assert (left.week, left.left, left.step, left.points) == (weeks[3], ["B"], 20, 20)


@given(st.lists(st.sampled_from([np.nan, -5, 0, 0.4, 37.2, 100, 250]), min_size=1, max_size=20))
def test_joined_bars_cover_what_one_bar_for_each_value_would(values):
    heights = [0] * len(values)
    for x, width, height in re.findall(r"M(\d+) 0h(\d+)v(\d+)", trace_bars(np.array(values))):
        heights[int(x) : int(x) + int(width)] = [int(height)] * int(width)
    assert heights == [round(min(value, 100)) if value > 0 else 0 for value in values]


def test_a_quarter_that_is_not_over_claims_only_the_days_that_it_has(sealed, kpibook):
    """The three weeks to 3 August are all that there is of thirteen."""
    kpibook("period", "fy-2026-q4")
    days, door = "2026-07-13 to 2026-08-02", Path("results/index.html").read_text()
    assert f"Data from {days}." in door
    for name in ("kpi_notes.md", "index.html"):
        assert f"{days} (3 of 13 weeks)" in (text := Path("results/fy-2026-q4", name).read_text())
    assert "if the last week holds" in LexborHTMLParser(text).css_first(".forecast").text()


def test_the_front_doors_first_screen_has_the_quarter_what_is_new_and_what_to_mend(
    real_year, real_workbook, kpibook
):
    kpibook("sent", "fy-2026-q3", "--workbook", real_workbook)
    with Path("config/config.yaml").open("a") as file:
        file.write("targets: {science: 95}\n")
    kpibook("run", "results/index.html")
    with visit("results/index.html") as page:
        expect(page.locator("h1")).to_have_text("FY2026 Q4")
        for words in ("93.3%", "94.2% was sent", "down 1.0 like for like", "95% was missed"):
            expect(page.locator(".card.science")).to_contain_text(words)
        expect(page.locator("#record")).to_contain_text("restated since it was sent with C2 94.2")
        for part in ("#new > ul", "#mend > ul"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
        assert not re.search("[0-9a-f]{16}", page.locator("main").inner_text())
        page.locator("#new > ul").get_by_text("NUTNRA301").click()
        expect(page.locator("#now")).to_contain_text("to 9%")
