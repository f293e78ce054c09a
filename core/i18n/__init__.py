"""Message catalogues, and locale-aware formatting of numbers and dates."""
