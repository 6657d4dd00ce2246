"""IQD and the statistics around it: arrays in, numbers out."""
