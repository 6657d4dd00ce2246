"""Losses for anyone's PyTorch model, and the sampler of their batches."""
