"""What the checks that name a cause share: their base class, measurements and reference model."""
