"""The `detect` command: per-face predictions, tracking, distancing and annotation."""
