"""Paths of the files that are installed with maskmap."""

from pathlib import Path

BUNDLED_MODEL_DIRECTORY = Path(__file__).parents[1] / "inference" / "weights"
