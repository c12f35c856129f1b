"""Decides which graphs to try next, from what earlier ones reached. It knows nothing of campaigns."""
