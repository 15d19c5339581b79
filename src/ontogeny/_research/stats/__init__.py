"""Statistics that only the research code uses. Arrays in, numbers out."""
