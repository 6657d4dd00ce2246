"""The CPU's fused update and its compiled kernels. `agent/` is the same mathematics, to read."""
