"""Annotated images, and how well a detector does on them."""
