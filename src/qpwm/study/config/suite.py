"""The paper's six tasks and six methods. `qpwm.envs` has more built-in tasks than these."""

SUITE = "gridworld", "keybox", "cartpole", "visual-gridworld", "miniworld", "minigrid"
WITH_ORACLE = "gridworld", "keybox", "cartpole"
WITH_CUE = "gridworld", "keybox", "visual-gridworld", "miniworld", "minigrid"
# The baselines that are given as much information as QP, or more, but do not shape distances.
INFORMED = "tr", "md", "bds"
METHODS = "base", "rnc", "tr", "md", "bds", "qp"
