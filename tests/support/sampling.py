"""How much of a slow search a test run takes. `make test-long` takes all of it."""

import os

from hypothesis import settings

IS_LONG = os.environ.get("LONG_TESTS") == "true"


def examples(short, long):
    """Hypothesis's settings for a test that tries that many seeded examples."""
    return settings(max_examples=long if IS_LONG else short)
