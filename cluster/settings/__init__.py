"""What a campaign was asked to do, from flags and files."""
