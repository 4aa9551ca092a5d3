"""What a report shows beside its page: the pictures, the workbook and the draft note."""

from kpibook.model.metrics import METRICS, heatmap_file
from kpibook.model.tables import Files
from kpibook.views.heatmap import draw_heatmap
from kpibook.views.notes import draft_notes
from kpibook.views.story import Story
from kpibook.views.workbook import make_workbook


def draw_files(story: Story, year_start: int) -> Files:
    report = story.document
    files = {
        heatmap_file(it): draw_heatmap(story.cells, it, report.title, report.marks)
        for it in METRICS
    }
    return files | {
        "kpi.xlsx": make_workbook(story, year_start),
        "kpi_notes.md": draft_notes(story).encode(),
    }
