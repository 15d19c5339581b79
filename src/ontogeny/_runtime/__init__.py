"""Devices, progress, workers, the cache and atomic writes."""
