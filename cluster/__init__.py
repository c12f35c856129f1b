"""A campaign: its settings, the worker loop, the coordinator, and the Ray actors between them."""

from pathlib import Path

# The folder that holds misfuse's packages, which need not be installed.
PACKAGES_FOLDER = str(Path(__file__).parents[1])
