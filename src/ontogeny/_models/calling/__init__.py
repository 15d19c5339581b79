"""Running a model, and reducing its outputs."""
