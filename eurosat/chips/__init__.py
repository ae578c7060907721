"""Chips: their files, data sets, splits, and classifying a folder of them."""
