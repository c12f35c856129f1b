"""The reference and the verdicts for graphs with native calls, whose meaning only their framework knows."""
