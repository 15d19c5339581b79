"""Which weights to keep, by which metric, and their export."""
