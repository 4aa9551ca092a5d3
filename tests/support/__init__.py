"""Servers, folders and oracles that the tests share."""

from kpibook.runner.startup import trim_overhead

trim_overhead()  # Before any of them imports nbformat.
