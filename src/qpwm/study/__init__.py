"""The study as a whole: its stages, where their outputs go, and what it will cost."""
