"""The training path, from prepared data to a raw export."""
