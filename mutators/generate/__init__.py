"""Makes new graphs and their input values."""
