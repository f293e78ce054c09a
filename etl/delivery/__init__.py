"""Readers of a delivery's captures, GPS log and images, and its identity."""
