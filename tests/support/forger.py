"""Somebody who alters a packet, and then makes as much of it agree as they can."""

import gzip
import hashlib
import io
import json
import zipfile
from dataclasses import replace

from kpibook import older_formats
from kpibook.files import write_all
from kpibook.model.tables import CELLS, PERIOD_SOURCES, REVIEW, encode_frames
from kpibook.record import derive
from kpibook.record.report import Report
from kpibook.scoring.verdicts import tabulate_witnesses
from kpibook.views import page
from kpibook.views.notes import fit_note
from kpibook.views.workbook import make_workbook

SHEET = "xl/worksheets/sheet1.xml"


def unpack(path, part=SHEET):
    """A file's text: inside its gzip, or one part of a workbook."""
    if path.suffix == ".xlsx":
        return zipfile.Path(io.BytesIO(path.read_bytes()), part).read_bytes()
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def repack(path, data, part=SHEET):
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as old:
            parts = {name: old.read(name) for name in old.namelist()} | {part: data}
        with zipfile.ZipFile(path, "w") as new:
            for name, content in parts.items():
                new.writestr(name, content)
    else:
        path.unlink()  # It may be read-only.
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def edit(path, old, new, part=SHEET):
    data = unpack(path, part)
    assert old in data
    repack(path, data.replace(old, new, 1), part)


def edit_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values, indent=2) + "\n")


def recompute_checksums(bag):
    def listing(names):
        return "".join(
            f"{hashlib.sha256((bag / name).read_bytes()).hexdigest()}  {name}\n" for name in names
        )

    payload = [path.relative_to(bag).as_posix() for path in bag.glob("data/**/*") if path.is_file()]
    (bag / "manifest-sha256.txt").write_text(listing(sorted(payload)))
    tags = ["README.txt", "bag-info.txt", "bagit.txt", "manifest-sha256.txt"]
    (bag / "tagmanifest-sha256.txt").write_text(listing(tags))


def rewrite(bag, cells=None, period=None, keep_revision=False, version=None):
    """Give a packet these cells, or a period's name, with every table and page to match."""
    data = bag / "data"
    old = Report(data)
    report, cells = old.document, old.cells if cells is None else cells
    files = {name: (data / name).read_bytes() for name in report.tables}
    files |= derive.tabulate_kpis(cells, old.metrics) | {CELLS.file: CELLS.encode(cells)}
    files = older_formats.write_as_older(files, 2 if version else 3)
    if period or report.origin == "reports":
        files = {name: files[name] for name in (*derive.PUBLISHED_TABLES, CELLS.file)}
        keys = cells[["week", "metric"]].drop_duplicates().sort_values(["week", "metric"])
        own = keys.assign(report=report.name, revision=report.revision, refDes="")
        files[PERIOD_SOURCES.file] = PERIOD_SOURCES.encode(own if period else old.sources)
        name, marks = period or report.name, (report.synthetic, [], report.restates)
        head = derive.head_period(name, report.weeks, files, *marks, report.causes, old.metrics)
    else:
        head = derive.head_report(
            report.name, old.captures, old.curated, report.options, old.witnesses
        )
        head = replace(head, inputs=older_formats.drop_later_inputs(head.inputs, version))
    version = version or head.version
    head = replace(head, version=version, format=older_formats.find_format(version, 3))
    write_all(data, encode_frames(tabulate_witnesses(cells, [old.witnesses])))
    write_all(data, derive.tabulate(cells, files, head))
    write_all(data, encode_frames({REVIEW: Report(data).derive_review({})}))
    new = Report(data).document
    if keep_revision:
        edit(data / "report.json", new.revision.encode(), report.revision.encode())
    story = Report(data)
    edit_json(
        data / "evidence.json",
        **story.document.model_dump(include={"name", "revision", "calculation_version"}),
    )
    if version == 1:
        edit_json(data / "evidence.json", kpibook_version="0.1.0")
    (data / "index.html").write_bytes(page.join_sections(story, page.draw_sections(story, [])))
    (data / "kpi_notes.md").write_text(fit_note(story).markdown)
    (data / "kpi.xlsx").write_bytes(make_workbook(story, 10))
    recompute_checksums(bag)
    return story.document.revision


def perfect(bag):
    """Its cells, with every score at 100."""
    cells = Report(bag / "data").cells
    return cells.assign(value=cells.value.mask(cells.value.notna(), 100.0))
