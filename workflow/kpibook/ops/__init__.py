"""Running unattended: the public site, the read API, archive copies and health. All optional."""
