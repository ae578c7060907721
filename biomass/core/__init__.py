"""The code that the biomass scripts share."""
