"""Captures: what a source said, kept for good, and the rules for reading it again."""
