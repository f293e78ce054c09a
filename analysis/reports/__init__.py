"""The briefing: its content, defined once, and its delivery as PDF, Excel and email."""
