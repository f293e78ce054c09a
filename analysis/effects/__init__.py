"""Estimates of the effect of a policy on the rate."""
