"""Scoring an export on labelled chips, and its report."""
