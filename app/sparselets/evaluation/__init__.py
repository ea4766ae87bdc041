"""Annotated data sets and the measures of accuracy."""
