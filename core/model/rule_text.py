"""Formatting of rules as sentences in the original units, and the scaling of their inputs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..data.bands import BandGroup
from ..data.time_axis import MONTH_ABBREVIATIONS
from ..data.variables import Covariate, CovariateRole
from ..formatting import format_number
from ..frame import Frame, FrameKind, unwrap_angles
from ..numerics.arrays import Array
from ..sites import Sites

# Half-width of the central difference for a slope, in standard deviations of the input.
SLOPE_STEP = 0.25
LEVEL_LABELS = ("very low", "low", "medium", "high", "very high")
COMPASS_LABELS = {
    "x": ("far west", "west", "central", "east", "far east"),
    "y": ("far south", "south", "central", "north", "far north"),
}
_SEASONS = ("winter", "spring", "summer", "autumn")
_FEET_PATTERN = re.compile(r"feet|(\b|_)ft(\b|_)", re.IGNORECASE)


@dataclass(frozen=True)
class ScaledInput:
    """An input and its scaling. A cyclic input (month) is encoded as a cosine and a sine."""

    name: str
    centre: float
    scale: float
    low: float
    high: float
    cyclic: bool = False

    def __post_init__(self) -> None:
        if not (self.scale > 1e-100 and self.low <= self.high):
            raise ValueError(f"ScaledInput needs scale > 1e-100 and low <= high, got {self}.")

    @classmethod
    def from_values(
        cls, name: str, values: Array, cyclic: bool = False, scale: float = 0.0
    ) -> ScaledInput:
        if not scale:
            scale = float(values.std()) if values.std() > 1e-99 else 1.0
        low, high = float(values.min()), float(values.max())
        return cls(name, float(values.mean()), float(scale), low, high, cyclic)

    @property
    def column_count(self) -> int:
        return 2 if self.cyclic else 1

    def encode(self, values: Array) -> Array:
        if self.cyclic:
            angle = (values - 1) * np.pi / 6
            return np.array([np.cos(angle), np.sin(angle)])
        return (np.clip(values, self.low, self.high, dtype=float)[None] - self.centre) / self.scale


class RuleText(NamedTuple):
    condition: str
    consequent: str

    def __str__(self) -> str:
        return f"IF {self.condition} THEN {self.consequent}"


class MembershipCurves(NamedTuple):
    name: str
    values: Array
    degrees: Array  # (functions, values)


class RuleSet(NamedTuple):
    rules: list[RuleText]
    memberships: list[MembershipCurves]
    explanation: str  # how the rules combine into a prediction
    # Returns the firing strengths (bands, rules, sites). None for crisp rules.
    firing_strengths: Callable[[Sites], Array] | None
    # True if the firing strengths are not normalised to sum to 1.
    additive: bool = False


def format_month(month: float) -> str:
    return MONTH_ABBREVIATIONS[round(month - 1) % 12].title()


@dataclass(frozen=True)
class RuleFormatter:
    """A formatter of rule conditions and consequents.

    `latitude` determines the seasons; without it, only months are named. The model predicts the
    `transform` of the target, in bands named `time_labels`. `predict_surface` returns the final
    surface (bands, sites) in the original units, at planar coordinates.
    """

    target_name: str
    unit: str = ""
    frame: Frame | None = None
    latitude: float | None = None
    continuous: tuple[Covariate, ...] = ()
    categorical: tuple[Covariate, ...] = ()
    transform: str = ""
    time_labels: tuple[str, ...] = ()
    predict_surface: Callable[[Sites], Array] | None = None

    @classmethod
    def from_band_group(cls, band_group: BandGroup, frame: Frame | None = None) -> RuleFormatter:
        return cls(band_group.title, band_group.variable.unit, frame)

    @property
    def transformed_scale(self) -> RuleFormatter:
        """The formatter for values on the scale that the model predicts."""
        if not self.transform:
            return self
        name = f"{self.transform}({self.target_name})"
        return replace(self, target_name=name, unit="", transform="")

    def format_change(self, effect: float) -> str:
        """Format `effect`, on the model's scale, as '2.1 times higher' or '3 °C lower'."""
        direction = "higher" if effect >= 0 else "lower"
        if self.transform != "log":
            return f"{self.transformed_scale.format_difference(abs(effect))} {direction}"
        factor = math.exp(min(abs(effect), 700))
        return f"{format_number(factor, digits=3 if factor < 2 else 2)} times {direction}"

    def format_consequent(self, effect: float) -> str:
        formatter = self if self.transform == "log" else self.transformed_scale
        return f"{formatter.target_name} is {self.format_change(effect)}"

    def compute_local_slopes(
        self,
        predict_model: Callable[[Sites], Array],
        inputs: Sequence[ScaledInput],
        centres: Array,
        has_positions: bool,
    ) -> tuple[RuleFormatter, Array, Array]:
        """Return a formatter, the values (bands, centres) and slopes (bands, centres, inputs).

        Slopes are central differences of `predict_surface` or, without it, of `predict_model`.
        `inputs` are y and x if `has_positions`, followed by the covariates.
        """
        low, high, scales = np.array([(item.low, item.high, item.scale) for item in inputs]).T
        centres = np.clip(centres, low, high)[:, None]
        steps = np.diag(SLOPE_STEP * scales)
        above, below = np.minimum(centres + steps, high), np.maximum(centres - steps, low)
        points = np.concatenate([centres, above, below], axis=1).reshape(-1, len(inputs))
        xy = points[:, 1::-1] if has_positions else points[:, :0]
        predict = self.predict_surface or predict_model
        values = predict(Sites(xy, points[:, 2 * has_positions :]))
        values = values.reshape(len(values), len(centres), -1)
        central, higher, lower = np.split(values, [1, 1 + len(inputs)], axis=2)
        widths = np.maximum(np.diagonal(above - below, axis1=1, axis2=2), 1e-300)
        formatter = self if self.predict_surface else self.transformed_scale
        return formatter, central[..., 0], (higher - lower) / widths

    def format_value(self, value: float) -> str:
        return f"{format_number(value)} {self.unit}".strip()

    def format_difference(self, difference: float, signed: bool = False) -> str:
        unit = "percentage points" if self.unit == "%" else self.unit
        return f"{format_number(difference, signed)} {unit}".strip()

    def is_coordinate(self, model_input: ScaledInput) -> bool:
        return self.frame is not None and model_input.name in COMPASS_LABELS

    def get_input_name(self, model_input: ScaledInput) -> str:
        geocentric = self.frame is not None and self.frame.kind is FrameKind.GEOCENTRIC
        if geocentric and self.is_coordinate(model_input):
            return {"x": "longitude", "y": "latitude"}[model_input.name]
        return model_input.name

    def to_layer_coordinates(self, x: float, y: float) -> dict[str, float]:
        """Convert `x` and `y` from the frame to the layer's coordinates."""
        point = self.frame.to_coordinates(np.array([[x, y]]))[0].tolist() if self.frame else (x, y)
        return dict(zip("xy", point))

    def to_display_values(self, model_input: ScaledInput, values: Array) -> Array:
        """Return an input's ascending `values`, with x and y in the layer's coordinates."""
        if self.frame is None or not self.is_coordinate(model_input):
            return values
        axis = "xy".index(model_input.name)
        coordinates = self.frame.to_coordinates(values[:, None] * np.eye(2)[axis])[:, axis]
        is_geocentric = self.frame.kind is FrameKind.GEOCENTRIC
        return unwrap_angles(coordinates) if is_geocentric else coordinates

    def format_condition(
        self, model_input: ScaledInput, value: float, centre: dict[str, float]
    ) -> str:
        """Return text such as 'elev is high (near 1800)'; `centre` is in layer coordinates."""
        name, low, high = model_input.name, model_input.low, model_input.high
        if model_input.cyclic:
            if self.latitude is None or abs(self.latitude) < 15:
                return f"{name} is around {format_month(value)}"
            season = _SEASONS[(round(value) + 6 * (self.latitude < 0)) % 12 // 3]
            return f"{name} is {season} (around {format_month(value)})"
        level = int(np.clip(5 * (value - low) / (high - low or 1), 0, 4))
        if self.is_coordinate(model_input):
            label, coordinate = COMPASS_LABELS[name][level], format_number(centre[name], digits=4)
            return f"{self.get_input_name(model_input)} is {label} (near {coordinate})"
        value_text = format_number(value, digits=4 if abs(value) > 100 else 3)
        return f"{name} is {LEVEL_LABELS[level]} (near {value_text})"

    def format_slope(self, model_input: ScaledInput, slope: float) -> str:
        """Return text such as '-5.8 °C per km of elev'. Elevation is in m unless named as feet."""
        name, step = model_input.name, 10.0 ** math.floor(math.log10(model_input.scale * 2))
        if self.is_coordinate(model_input):
            is_metric = self.frame is not None and self.frame.crs
            unit, direction = "m" if is_metric else "units", "east" if name == "x" else "north"
            length = f"{step / 1000:g} km" if is_metric and step >= 1000 else f"{step:g} {unit}"
            return f"{self.format_difference(slope * step, True)} per {length} {direction}"
        role = CovariateRole.from_name(name)
        is_in_metres = role is CovariateRole.ELEVATION and not _FEET_PATTERN.search(name)
        if is_in_metres and model_input.high - model_input.low > 100:
            return f"{self.format_difference(slope * 1000, True)} per km of {name}"
        return f"{self.format_difference(slope * step, True)} per {format_number(step)} of {name}"
