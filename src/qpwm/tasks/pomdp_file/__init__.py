"""Read a `.pomdp` file, and turn its model into tables."""
