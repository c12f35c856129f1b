"""Checks a user's program by its distance from float32, as a whole and module by module."""
