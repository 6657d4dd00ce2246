"""Stable-Baselines3: RecurrentPPO as an agent for `diagnose`, and callbacks that score or teach it.

It needs sb3-contrib, which the extra `agents` brings.
"""

from qpwm.sb3.agent import Agent
from qpwm.sb3.memory import MemoryCallback
from qpwm.sb3.response import ResponseCallback
from qpwm.sb3.reward import RewardCallback

__all__ = ["Agent", "MemoryCallback", "ResponseCallback", "RewardCallback"]
