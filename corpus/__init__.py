"""Findings: the Parquet store, buckets, replay and export."""
