"""All that a report shows: its page, the pictures, the workbook and the draft note."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from kpibook.model.metrics import heatmap_file
from kpibook.model.tables import Files
from kpibook.model.workspace import NOTE, PAGE, WORKBOOK
from kpibook.record.report import Report
from kpibook.views.heatmap import draw_heatmap
from kpibook.views.html import Html
from kpibook.views.notes import draft_notes
from kpibook.views.page import join_sections
from kpibook.views.workbook import make_workbook


def draw_files(
    built: Report, year_start: int, sections: Mapping[str, Html], given: Collection[str] = ()
) -> Files:
    """Without any picture that is among the files `given`."""
    report, cells = built.document, built.cells
    with ThreadPoolExecutor(2) as pool:  # Compressing a picture takes no GIL.
        pictures = {
            heatmap_file(it): pool.submit(draw_heatmap, cells, it, report.title, report.marks)
            for it in built.metrics
            if heatmap_file(it) not in given
        }
        files = {
            PAGE: join_sections(built, sections),
            WORKBOOK: make_workbook(built, year_start),
            NOTE: draft_notes(built).encode(),
        }
    return {name: it.result() for name, it in pictures.items()} | files
