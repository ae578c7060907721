"""Two dates of one place: their difference, and how much of the model's error lasts."""
