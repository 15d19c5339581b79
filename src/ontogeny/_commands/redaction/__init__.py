"""--redact: a result, its tables and its messages without the user's data."""
