"""Checks any class map against reference points, and chooses points to label."""
