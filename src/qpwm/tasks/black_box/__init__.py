"""Custom environments that are not finite, stepped in plain Python."""
