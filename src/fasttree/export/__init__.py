"""Views of a fitted tree as text, rules, SQL and files, all read from `_branches`."""
