"""The immutable typed graph, its ops, a plain NumPy evaluator and the text format."""
