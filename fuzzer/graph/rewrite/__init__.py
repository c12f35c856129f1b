"""Graph-to-graph rewrites that involve no randomness."""
