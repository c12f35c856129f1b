"""Graphs, and the targets that run them. Internal: the public API is the `misfuse` package."""
