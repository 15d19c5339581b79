"""A file for each task: from records to examples, and from outputs to scores."""
