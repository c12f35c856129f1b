"""What happens to a failure: it is recognised, or else confirmed, minimized and blamed (see pipeline.py)."""
