"""The static site and open data for riders."""
