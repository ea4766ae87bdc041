"""Errors that users can act on. Their messages name the cause, and are shown without a traceback."""


class SparseletsError(Exception):
    """The base of all errors that Sparselets raises on purpose."""


class InputError(SparseletsError, ValueError):
    """A file, an array or a setting cannot be used."""


class DeviceError(SparseletsError, RuntimeError):
    """The GPU cannot be used."""
