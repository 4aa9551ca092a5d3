"""The pages that span reports: the front door, and one for each instrument and lens."""
