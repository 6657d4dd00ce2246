"""Black boxes with any state and actions, whose tests see rewards. Particles are seeds."""
