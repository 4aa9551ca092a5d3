"""Look into a report, or the whole record, from Python. See docs/python.md."""

from kpibook.api.instrument import Instrument
from kpibook.api.report import LiveReport as Report
from kpibook.api.report import open_history, open_report

__all__ = ["Instrument", "Report", "open_history", "open_report"]
