"""Servers, folders and oracles that the tests share."""
