"""The .graph format: a parser that never executes its input, and a printer whose text parses to the same graph."""
