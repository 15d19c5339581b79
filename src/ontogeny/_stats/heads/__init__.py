"""Convex heads on fixed features, with a certificate that does not depend on the optimiser."""
