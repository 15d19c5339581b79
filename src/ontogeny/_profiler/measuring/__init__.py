"""Measuring a run's checkpoints, round after round."""
