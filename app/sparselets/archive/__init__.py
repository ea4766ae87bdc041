"""Prepare a collection of images and videos once, then search it for any class, also one trained later."""
