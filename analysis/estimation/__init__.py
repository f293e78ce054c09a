"""Query the counts of a selection, and turn them into tables of rates, changes and trends."""
