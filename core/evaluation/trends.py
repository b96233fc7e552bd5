"""Linear and quadratic trends of a variable in x, y and each covariate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from ..methods.fuzzy.inputs import FuzzyInputs
from ..model.rule_text import ScaledInput
from ..numerics.arrays import Array
from ..samples import Samples


@dataclass(frozen=True, eq=False)
class InputTrend:
    """The trend in one input. Slopes are per input unit, and NSE values are leave-one-out."""

    input: ScaledInput
    values: Array
    slope: float
    partial_slope: float  # with the other inputs held fixed
    linear_nse: float
    quadratic_nse: float


def fit_trends(samples: Samples) -> tuple[list[InputTrend], float]:
    """Return each input's trend in single-band `samples`, and the multiple regression's NSE."""
    inputs, y = FuzzyInputs.from_samples(samples), samples.values[0] - samples.values.mean()
    columns = inputs.encode_sites(samples.sites)
    partial_slopes = np.linalg.lstsq(columns.T, y, rcond=1e-7)[0]
    trends = []
    for variable, x, partial_slope in zip(inputs.variables, columns, partial_slopes):
        slope = np.linalg.lstsq(x[:, None], y, rcond=1e-7)[0][0]
        linear_nse = _compute_leave_one_out_nse(x[None], y)
        quadratic_nse = _compute_leave_one_out_nse(np.array([x, x * x]), y)
        values = variable.centre + variable.scale * x
        slopes = float(slope / variable.scale), float(partial_slope / variable.scale)
        trends.append(InputTrend(variable, values, *slopes, linear_nse, quadratic_nse))
    return [trends[1], trends[0], *trends[2:]], _compute_leave_one_out_nse(columns, y)


def _compute_leave_one_out_nse(columns: Array, y: Array) -> float:
    """Regress `y` (n,) on `columns` (k, n), and return the NSE of the residuals e / (1 - h)."""
    basis = orth(np.vstack([np.ones(len(y)), columns]).T, 1e-7)
    divisors = 1 - (basis**2).sum(axis=1)  # 1 - h, where h is the leverage
    if divisors.min() < 1e-9 or not np.ptp(y):
        return np.nan
    return float(1 - np.mean(((y - basis @ (basis.T @ y)) / divisors) ** 2) / y.var())
