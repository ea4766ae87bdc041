"""Frames in and out: sources, tracking, drawing and writing."""
