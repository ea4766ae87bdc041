"""Everything that is fitted to data."""
