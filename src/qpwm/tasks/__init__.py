"""The `Task` interface and its three kinds: tabular, continuous and black-box."""
