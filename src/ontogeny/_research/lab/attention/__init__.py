"""The model of Jiang, Huang, Zhang, Suzuki and Nie (NeurIPS 2024): its data, networks and exact simulator."""
