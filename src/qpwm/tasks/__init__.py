"""The `Task` interface, and its three kinds: `finite`, `continuous` and `sampled`."""
