"""The steps that `kriging` adds to an interpolation: the scale check and the settings log."""

from __future__ import annotations

from ...core.explain.fixed_variogram import check_variogram_scale
from ...core.explain.repeat_settings import (
    extract_settings,
    format_settings,
    list_kriging_leaves,
)
from ...core.methods.kriging.estimator import Kriging
from ...core.surface import Surface
from ..framework.log import Log

MAX_LOGGED_BANDS = 12


def review_kriging_surface(log: Log, method: Kriging, surface: Surface) -> None:
    """Refuse a specified variogram on the wrong scale, and log the settings of a fitted one."""
    if method.has_fixed_variance:
        check_variogram_scale(surface, method.fixed_variogram)
    leaves = list_kriging_leaves(surface)
    if not method.is_tuned or not leaves:
        return
    has_joint_fit = any(len(leaf.band_indices) > 1 for leaf, _ in leaves)
    has_direction = any(band.variable.is_direction for band in surface.bands)
    if has_joint_fit or has_direction or method.regional:
        log.log_info(
            "No fixed variogram repeats this map: a time series, a direction and fuzzy kriging "
            "have fitted terms that cannot be typed as parameters. To reuse the fit, save the "
            "model (OUTPUT_MODEL)."
        )
        return
    for leaf, model in leaves[:MAX_LOGGED_BANDS]:
        name = surface.bands[leaf.band_indices[0]].name
        covariates = ", ".join(leaf.covariates[index].name for index in leaf.continuous_indices)
        condition = f" with the continuous covariates {covariates}" if covariates else ""
        settings = format_settings(extract_settings(surface, leaf, model))
        log.log_info(f"To repeat the map of '{name}'{condition}, set {settings}")
    log.log_info(
        "The calibration of the standard error and the local corrections at hot spots and outliers "
        "cannot be typed as parameters. To repeat those too, save the model (OUTPUT_MODEL)."
    )
