"""Planned sweeps: a framework's samples and patterns, each with one detail changed, in a fixed order."""
