"""What the Snakefile runs on: targets, folders, costs and the display."""
