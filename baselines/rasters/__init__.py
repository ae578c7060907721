"""Reading imagery by band name, and writing maps."""
