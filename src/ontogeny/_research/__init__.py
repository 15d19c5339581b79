"""The research code: clones of data, the question `order`, and the papers' experiments.

It builds on the core. The core names it only where questions, commands and results are registered.
"""
