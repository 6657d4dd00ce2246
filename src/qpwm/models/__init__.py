"""World models. Each holds a stack of seeds: every weight and activation starts with axis M."""
