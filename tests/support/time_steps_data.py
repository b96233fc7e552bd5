"""Regular time steps for tests of time parsing and forecasting."""

from fuzzysurface.core.parsing.time_steps import TimeSteps, sort_rows_by_time


def make_time_steps(times, horizon=2):
    """Return regular steps over `times`, extended by `horizon` steps."""
    return TimeSteps.from_axis("time", sort_rows_by_time("time", list(times), True).axis, horizon)
