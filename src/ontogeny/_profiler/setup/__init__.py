"""Deciding how the data is prepared, and checking that against the trainer's log."""
