"""A folder for each command, with its result, its work and its view; and the Report."""
