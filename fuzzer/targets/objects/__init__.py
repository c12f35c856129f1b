"""Programs whose Python objects change between calls: their source text, and what each framework promises of them."""
