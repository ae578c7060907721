"""Speed and quality comparisons, each run side by side."""
