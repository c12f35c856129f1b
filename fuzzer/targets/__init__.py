"""From a graph to what a framework made of it: source text, modes, runner processes and environments."""
