"""Finding, ordering, loading and recording checkpoints."""
