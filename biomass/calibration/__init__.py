"""From a raw export and labels to the served distribution: pixels, areas and novelty."""
