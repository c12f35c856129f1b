"""Native calls: which may be named, what they give, and the catalogue of samples that campaigns start from."""
