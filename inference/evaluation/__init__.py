"""Score a profile, a detector or a classifier against labels."""
