"""From a raw export and labels to the served probabilities, scores and thresholds."""
