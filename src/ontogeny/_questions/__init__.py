"""A folder for each question: its schema, what it measures, its answer and its view."""
