"""Handing reports out: the static site and the read API."""
