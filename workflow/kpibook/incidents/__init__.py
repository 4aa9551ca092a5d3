"""Runs of loss in the weekly scores, and their causes. These are pure functions on frames."""
