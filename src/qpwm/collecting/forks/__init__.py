"""Forks: what each action would have earned after a history, found by playing the real task.

The state that produced a history is one draw from that history's belief, so no belief is needed.
`player` replays an episode, `trials` forks one, and `survey` spends a budget of steps on many.
"""
