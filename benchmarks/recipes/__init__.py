"""Small runs that are trained as people train, to measure the diagnosis on."""
