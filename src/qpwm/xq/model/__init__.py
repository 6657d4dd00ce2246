"""The explanation quality of a model that can be run."""
