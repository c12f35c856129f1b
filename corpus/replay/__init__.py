"""Runs stored findings and graph files again, on the same release of a framework or on others."""
