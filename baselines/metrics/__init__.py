"""Classification, out-of-distribution and regression metrics."""
