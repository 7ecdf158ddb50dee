"""The pieces of the Timeline page."""
