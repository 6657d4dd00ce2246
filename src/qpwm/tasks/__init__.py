"""The `Task` interface and its kinds: tabular, continuous, sampled and black-box."""
