"""`results/current/`: what is true today of pages that are sealed, and so cannot change."""

from collections.abc import Collection

from kpibook.model.tables import Files
from kpibook.model.workspace import CURRENT, PAGE, PUBLISHED, STANDING
from kpibook.record.document import name_title
from kpibook.record.manifest import Manifest
from kpibook.views.html import render
from kpibook.views.site.frame import draw_redirect


def draw_revision_status(manifest: Manifest, behind: Collection[str]) -> Files:
    """An address for the current revision of each name, and the stylesheet of `nav.html`."""
    entries = manifest.periods
    listed = [(name, it.revision) for name, it in manifest.every_revision()]
    style = render(
        "styles/standing.css",
        listed=listed,
        notices={
            "superseded": [(name, it) for name, it in listed if it != entries[name].current],
            "sent": [(name, it) for name, it in listed if it in entries[name].sent],
            "outdated": [(name, entries[name].current) for name in behind if name in entries],
        },
    )
    return {STANDING: style.text.encode()} | {
        f"{CURRENT}/{name}.html": draw_redirect(
            name_title(name), f"../{PUBLISHED}/{name}/{entry.current}/data/{PAGE}"
        )
        for name, entry in entries.items()
    }
