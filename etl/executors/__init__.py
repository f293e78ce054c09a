"""Batch inference on a local process pool or on Celery workers, behind one interface."""
