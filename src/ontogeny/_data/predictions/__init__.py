"""Tables of a model's predictions, scored row by row."""
