"""Groups findings into buckets, and holds what people have said about them."""
