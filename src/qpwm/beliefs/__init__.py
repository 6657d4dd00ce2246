"""Posteriors over the hidden state, from what an agent saw and did."""
