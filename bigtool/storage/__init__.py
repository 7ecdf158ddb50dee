"""The database: checkpoints, our tables and their migrations."""
