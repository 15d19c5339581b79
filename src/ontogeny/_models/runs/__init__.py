"""Finding a run's checkpoints, their order, and what its trainer left beside them."""
