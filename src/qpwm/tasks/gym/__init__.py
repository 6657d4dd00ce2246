"""Read a Gymnasium environment: copy it, check the copy, and walk or step it."""
