"""The paper's six tasks and six methods. Built-in tasks may be more: see `qpwm.envs`."""

SUITE = "gridworld", "keybox", "cartpole", "visual-gridworld", "miniworld", "minigrid"
WITH_ORACLE = "gridworld", "keybox", "cartpole"
WITH_CUE = "gridworld", "keybox", "visual-gridworld", "miniworld", "minigrid"
# These get what QP gets, or more, and ask for no geometry.
INFORMED = {"tr": "TR", "md": "MD", "bds": "BD-S"}
METHODS = "base", "rnc", "tr", "md", "bds", "qp"
