"""A campaign: its settings, the worker loop, the coordinator, and the Ray actors between them."""
