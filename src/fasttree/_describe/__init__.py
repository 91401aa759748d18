"""A tree in words and colours, from its `Tree` and `Schema` alone."""
