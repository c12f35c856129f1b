"""Reads the patch of --diff, and finds its lines in an install."""
