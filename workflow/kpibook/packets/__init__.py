"""Revisions, packets and the manifest: what lets a stranger check a report years later."""
