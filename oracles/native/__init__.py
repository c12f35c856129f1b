"""The reference for code whose meaning only its framework knows: native calls, and a user's own model."""
