"""Writing weights: recording a model while it trains, averaging and exporting."""
