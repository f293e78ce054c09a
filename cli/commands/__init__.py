"""One module for each `maskmap` command."""
