"""The checks behind the diagnosis, one to a file, and the engine that runs them."""
