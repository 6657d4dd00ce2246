"""The study's agents in ordinary PyTorch: models, objectives, training and planning."""
