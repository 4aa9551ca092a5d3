"""The `report` stage: the pictures, the workbook and the draft note."""

from kpibook.files import write_all
from kpibook.metrics import METRICS
from kpibook.progress import log
from kpibook.views.heatmap import draw_heatmap, heatmap_file
from kpibook.views.notes import draft_notes
from kpibook.views.story import Story
from kpibook.views.workbook import make_workbook


def write_files(story: Story, year_start: int) -> list[str]:
    report = story.report
    files = {
        heatmap_file(it): draw_heatmap(story.cells, it, report.title, report.marks)
        for it in METRICS
    }
    files["kpi.xlsx"] = make_workbook(story, year_start)
    files["kpi_notes.md"] = draft_notes(story).encode()
    write_all(story.folder, files)
    log.info("wrote %s", ", ".join(files))
    return list(files)


def list_notebooks(story: Story) -> list[str]:
    """The stages of this report, in order, with the two whose pages are still to be written."""
    earlier = ["crawl_baseline", "crawl_archive", "score_qartod", "compute_kpi", "reconcile"]
    done = [it for it in earlier if (story.folder / "notebooks" / f"{it}.html").exists()]
    return [*done, "report", "evidence"]
