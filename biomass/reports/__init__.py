"""Scoring an export on labels, and its report."""
