"""The pieces that the pages lay out."""
