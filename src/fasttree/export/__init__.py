"""Views of a fitted tree as text, rules, SQL and graphs, all read from `_describe`."""
