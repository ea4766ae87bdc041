"""Model types, their file format, and the import of voc-release5 models."""
