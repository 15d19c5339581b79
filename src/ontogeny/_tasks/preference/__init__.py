"""The tasks whose examples are a prompt with a chosen and a rejected answer."""
