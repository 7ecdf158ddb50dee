"""The graphs that a thread can run: ours and the user's own."""
