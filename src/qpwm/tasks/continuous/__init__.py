"""Tasks with known equations, a visible state and one hidden parameter."""
