"""Examples with labels, for classifiers and regressors."""
