"""Detection of significant rate changes, incomplete days and failing cameras."""
