"""The curves of a run: which rows each follows, its scores, and what happened on it."""
