"""Settings: their types, their presets, and the checks of what a user writes."""
