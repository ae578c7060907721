"""What the land-use and biomass tasks share."""
