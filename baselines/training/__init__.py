"""Run folders, the training loop, optimisers and devices."""
