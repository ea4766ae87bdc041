"""The icon and the default settings."""
