"""Exceptions that stop a run: invalid input and cancellation."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and what to do."""


class TooFewPointsError(InputError):
    """Fewer locations than the method needs."""


class Cancelled(Exception):
    """The user asked the run to stop."""
