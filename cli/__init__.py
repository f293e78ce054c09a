"""The `maskmap` command: argument parsing and dependency wiring.

Each command imports its dependencies when it runs, to keep start-up fast.
"""
