"""The SavedModel, which is the boundary between training and everything after it."""
