"""Turning examples into the tensors that a model takes."""
