"""Generators of bounded order, their samplers and their checks."""
