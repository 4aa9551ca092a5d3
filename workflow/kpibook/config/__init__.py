"""What people type: settings, curated files, causes and placed tables."""
