"""The training path, from chips to a raw export."""
