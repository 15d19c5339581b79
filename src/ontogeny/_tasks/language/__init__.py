"""Tasks with a prediction for each token."""
