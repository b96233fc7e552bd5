"""The parameter values with which a fixed variogram repeats a fitted kriging model."""

from __future__ import annotations

import math
import re
from typing import Union

from ..data.variables import SOURCE_VALUES
from ..errors import InputError
from ..methods.kriging.model_base import KrigingModel
from ..methods.kriging.random_effects import LinearTrendEffect, SmoothCovariateEffect
from ..model.base import LeafModel
from ..postprocessing.transform import TRANSFORM_KINDS
from ..surface import Surface

# Values by the name of the parameter of the `kriging` algorithm.
KrigingSettings = dict[str, Union[str, float]]


def list_kriging_leaves(surface: Surface) -> list[tuple[LeafModel, KrigingModel]]:
    """Return each kriging model of `surface`, after the leaf that gives its context."""
    leaves = surface.list_leaves()
    return [(leaf, leaf.model) for leaf in leaves if isinstance(leaf.model, KrigingModel)]


def extract_settings(surface: Surface, leaf: LeafModel, model: KrigingModel) -> KrigingSettings:
    """Return the settings of a one-band `model`. An absent term is 0 or empty."""
    structure, band = model.covariance.structure, leaf.band_indices[0]
    effect_variances = {type(effect): effect.variance for effect in model.covariance.effects}
    settings: KrigingSettings = {
        "TRANSFORM": leaf.transform if leaf.transform in TRANSFORM_KINDS else "none",
        "VARIOGRAM": structure.family,
        "NUGGET": model.covariance.nugget.variance,
        "PARTIAL_SILL": structure.partial_sill,
        "RANGE": structure.range,
        "ANGLE": structure.angle,
        "RATIO": structure.ratio,
        "TREND": model.drift.trend,
        "TREND_VARIANCE": effect_variances.get(LinearTrendEffect, 0.0),
        "COVARIATE_VARIANCE": effect_variances.get(SmoothCovariateEffect, 0.0),
        "COVARIATE_WEIGHTS": ",".join(f"{weight:.5g}" for weight in structure.covariate_weights),
    }
    # A fixed variogram without a transform ignores a bound that was inferred from the values.
    minimum = surface.distributions[band].minimum
    is_inferred = surface.bands[band].variable.type_source == SOURCE_VALUES
    if minimum is not None and is_inferred and not leaf.transform:
        settings["MINIMUM"] = minimum
    return settings


def format_settings(settings: KrigingSettings) -> str:
    """Return NAME=value pairs that can be typed as they are, without the absent terms."""
    optional_names = ("TREND_VARIANCE", "COVARIATE_VARIANCE", "COVARIATE_WEIGHTS")
    return " ".join(
        f"{name}={value}" if isinstance(value, str) else f"{name}={value:.6g}"
        for name, value in settings.items()
        if value or name not in optional_names
    )


def parse_weights(text: str) -> tuple[float, ...]:
    """Parse the value of COVARIATE_WEIGHTS. Raise InputError if it is invalid."""
    try:
        weights = tuple(map(float, re.findall(r"[^,;\s]+", text)))
    except ValueError:
        weights = (math.nan,)
    if not all(0 <= weight < math.inf for weight in weights):
        raise InputError(
            "'Covariate weights' (COVARIATE_WEIGHTS) must be numbers of 0 or more, separated by "
            f"commas, got '{text}'."
        )
    return weights
