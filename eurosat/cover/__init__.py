"""A class for each pixel: its examples, surroundings, network, export and evaluation."""
