"""Audit sampling, and readers of labels and ground truth."""
