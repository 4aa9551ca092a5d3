"""Look into a report, or the whole record, from Python. See docs/python.md."""

from kpibook.api.instrument import Instrument
from kpibook.api.opening import open_history, open_report
from kpibook.api.report import LiveReport as Report

__all__ = ["Instrument", "Report", "open_history", "open_report"]
