"""Small runs with a known illness, and healthy twins. Nothing here imports Ontogeny."""
