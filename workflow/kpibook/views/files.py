"""What a report shows beside its page: the pictures, the workbook and the draft note."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from kpibook.model.metrics import METRICS, heatmap_file
from kpibook.model.tables import Files
from kpibook.views.heatmap import draw_heatmap
from kpibook.views.notes import draft_notes
from kpibook.views.story import Story
from kpibook.views.workbook import make_workbook


def draw_files(story: Story, year_start: int, given: Collection[str] = ()) -> Files:
    """Without any picture that is among the files `given`."""
    report, cells = story.document, story.cells
    with ThreadPoolExecutor(2) as pool:  # Compressing a picture takes no GIL.
        pictures = {
            heatmap_file(it): pool.submit(draw_heatmap, cells, it, report.title, report.marks)
            for it in METRICS
            if heatmap_file(it) not in given
        }
        files = {
            "kpi.xlsx": make_workbook(story, year_start),
            "kpi_notes.md": draft_notes(story).encode(),
        }
    return {name: it.result() for name, it in pictures.items()} | files
