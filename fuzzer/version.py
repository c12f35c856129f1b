"""It is here, and not only in the package's metadata, so that a checkout runs without being installed."""

VERSION = "0.3.0"
