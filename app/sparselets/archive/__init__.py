"""Index a collection once, then search it for any class."""
