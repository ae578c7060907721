"""Probability samples: how to draw one, and what it says about the whole."""
