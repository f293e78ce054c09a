"""Figures, pages, REST and reports. Never imports OpenCV or a model."""
