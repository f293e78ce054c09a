"""The steps from a list of photos to events: captures, passenger ids, grouping and the fare join."""
