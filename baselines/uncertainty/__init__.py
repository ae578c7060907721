"""Spectral norm, the Gaussian-process head and conformal thresholds."""
