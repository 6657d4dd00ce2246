"""The stored formats, and atomic writes."""
