"""The study's agents in ordinary PyTorch: models, objectives, training and planning.

To learn the model, read `models/rssm.py` and then `training/learner.py`. `qpwm.study.fast` computes
the same things more quickly, and lists the few places where this package chooses it.
"""
