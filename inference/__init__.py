"""Face detection and mask classification: the models, their weights, training and evaluation."""
