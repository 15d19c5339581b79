"""How the result of `profile` is shown."""
