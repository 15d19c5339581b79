"""The parts of report.json that several questions and commands share."""
