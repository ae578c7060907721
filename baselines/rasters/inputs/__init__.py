"""From the files that a user names to acquisitions, and from those to a model's bands."""
