"""The result and the view of an experiment. The experiments themselves are in `_lab`."""
