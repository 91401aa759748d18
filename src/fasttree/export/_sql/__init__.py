"""A tree as SQL. Start at `expression.py`."""
