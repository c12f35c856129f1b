"""misfuse's side of running a program: it starts runner processes, limits them, and reads their replies."""
