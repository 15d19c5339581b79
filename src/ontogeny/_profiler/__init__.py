"""Data and checkpoints in; stored measurements, answers and the recommendation out."""
