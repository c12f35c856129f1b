"""Decides what is wrong, and investigates it."""
