"""Taking over the earlier tool's config and reports."""
