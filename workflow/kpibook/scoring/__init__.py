"""The rules behind every number, as pure functions on frames. Nothing here reads a clock."""
