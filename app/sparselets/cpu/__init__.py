"""The CPU engine: Numba stages on a thread pool."""
