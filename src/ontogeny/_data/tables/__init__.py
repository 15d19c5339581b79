"""Tables: their layout, their columns, and the numbers and dates in their cells."""
