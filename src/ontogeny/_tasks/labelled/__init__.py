"""Tasks with one input and one target for each example."""
