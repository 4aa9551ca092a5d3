"""All that a report shows: its page, the pictures, the workbook and the draft note."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

from kpibook.model.metrics import heatmap_file
from kpibook.model.tables import Files
from kpibook.model.workspace import NOTE, PAGE, SLIDE, WORKBOOK
from kpibook.record.report import Report
from kpibook.views.heatmap import draw_heatmap
from kpibook.views.notes import fit_note
from kpibook.views.page import Section, join_sections
from kpibook.views.slide import draw_slide
from kpibook.views.workbook import make_workbook


def draw_files(
    report: Report, year_start: int, sections: Mapping[str, Section], given: Collection[str] = ()
) -> Files:
    """Draw a report's files, but no picture that is among the files `given`."""
    cells, title, marks = report.cells, report.document.title, report.document.marks
    note = fit_note(report)
    with ThreadPoolExecutor(2) as pool:  # Compressing a picture takes no GIL.
        pictures = {
            heatmap_file(metric): pool.submit(draw_heatmap, cells, metric, title, marks)
            for metric in report.metrics
            if heatmap_file(metric) not in given
        }
        pictures[SLIDE] = pool.submit(draw_slide, note)
        files = {
            PAGE: join_sections(report, sections),
            WORKBOOK: make_workbook(report, year_start),
            NOTE: note.markdown.encode(),
        }
    return {name: picture.result() for name, picture in pictures.items()} | files
