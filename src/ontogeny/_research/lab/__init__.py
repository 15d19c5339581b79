"""The papers' experiments. They call the API as a user would."""
