"""Alert conditions, and their delivery by log, webhook and email."""
