"""Batches, the update and the training loop. This needs only torch and numpy."""
