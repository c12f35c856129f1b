"""Users' own models. Each is loaded only in its framework's interpreter, and comes back as a graph of native calls."""
