"""What is known of the ground: label rasters, plots, GEDI shots and parcels."""
