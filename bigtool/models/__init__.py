"""Chat models: the configured one, and what its failures mean."""
