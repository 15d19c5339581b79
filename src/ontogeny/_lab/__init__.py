"""The demo and the papers' experiments. They call the API as a user would."""
