"""Several runs: as seeds of one experiment, or against another."""
