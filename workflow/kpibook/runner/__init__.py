"""What every rule runs: `python -m kpibook.runner`."""
