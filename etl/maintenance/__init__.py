"""Retraction of deliveries, camera exclusion, erasure and data retention."""
