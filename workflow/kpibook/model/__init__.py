"""What people write: settings, curated tables and the catalog."""
