"""The code that the land-use scripts share."""
