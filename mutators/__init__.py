"""Graph to graph: generation, mutation, input values and shrink passes. Randomness is always passed in."""
