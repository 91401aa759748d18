"""Plain data and small tools that every other step uses."""
