"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

from kpibook.runner.startup import spare_collections

spare_collections()
