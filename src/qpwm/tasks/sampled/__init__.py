"""A user's task that is not finite, with any state and actions. All about it is sampled."""
