"""From a graph to the source text of a program for one framework and mode."""
