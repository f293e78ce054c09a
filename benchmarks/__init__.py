"""Every figure of docs/benchmarks.md. Run them with `python -m benchmarks`."""
