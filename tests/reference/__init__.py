"""Plain implementations that the fast paths are tested and timed against."""
