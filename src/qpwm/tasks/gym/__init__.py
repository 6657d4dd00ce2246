"""Read a Gymnasium environment: copy it, check the copy, and turn it into tables if it can be."""
