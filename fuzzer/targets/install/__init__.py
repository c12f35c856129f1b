"""Frameworks' Python environments, their releases, and the hardware that they run on."""
