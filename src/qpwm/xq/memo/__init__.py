"""The explanation quality of a structured memo, by rules that need no language model."""
