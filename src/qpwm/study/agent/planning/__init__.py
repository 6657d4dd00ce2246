"""CEM, the deployed agent and evaluation episodes."""
