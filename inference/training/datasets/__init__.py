"""Training samples, augmentation and batch loading."""
