"""Training of the published classifiers and quality filters."""
