"""The Parquet tables of a corpus, and their rows."""
