"""To be deleted, once tests/data.py no longer imports it."""
