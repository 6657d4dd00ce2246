"""To be deleted, once tests/data.py no longer imports it."""


class BlackBoxTask:
    """No task is one of these."""
