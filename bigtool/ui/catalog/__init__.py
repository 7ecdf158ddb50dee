"""The pieces of the Catalog page."""
