"""Tools, where they come from, and search over them."""
