"""The study's controls: targets that are spoiled or replaced, to show what a loss gains from."""
