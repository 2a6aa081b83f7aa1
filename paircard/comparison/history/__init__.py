"""`compare --history`: results over time."""
