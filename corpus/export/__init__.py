"""Turns findings into scripts, bug reports and the HTML report."""
