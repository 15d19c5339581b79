"""The page, the terminal, charts, tables and sentences. It knows no question."""
