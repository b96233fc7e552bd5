"""Binding of each input variable to a raster band."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from . import system as fuzzy
from .system import InputVariable, NameIndex, RuleError, normalise_name, quote_text


class RasterDescriptor(NamedTuple):
    """The names by which rules can refer to an input raster."""

    name: str
    file_stem: str  # file name without the extension
    band_names: tuple[str, ...]


class BandReference(NamedTuple):
    """Zero-based indices of a raster and one of its bands."""

    raster_index: int
    band_index: int


def format_band_label(rasters: Sequence[RasterDescriptor], reference: BandReference) -> str:
    raster = rasters[reference.raster_index]
    if len(raster.band_names) == 1:
        return quote_text(raster.name)
    band_name = raster.band_names[reference.band_index]
    return f"{quote_text(raster.name)} band {reference.band_index + 1} ({band_name})"


def bind_inputs(
    inputs: Sequence[InputVariable],
    used_inputs: Sequence[InputVariable],
    rasters: Sequence[RasterDescriptor],
) -> tuple[dict[str, BandReference], list[str]]:
    """Return the band of each of `used_inputs` that reads a raster, and any warnings.

    Inputs are matched by name. If some have no match, they are matched by order, provided that
    inputs and bands are equal in number and no match by name contradicts that order.
    """
    matches = {v.name: _find_named_band(v, rasters) for v in used_inputs if v.source.is_raster}
    bindings = {name: reference for name, reference in matches.items() if reference is not None}
    missing = [v for v in used_inputs if v.name in matches and v.name not in bindings]
    if not missing:
        return bindings, []
    # Inputs that share a source, such as the indicators of one raster, count once in the order.
    raster_inputs = [variable for variable in inputs if variable.source.is_raster]
    bands = _list_bands(rasters, range(len(rasters)))
    used_raster_inputs = [variable for variable in raster_inputs if variable.name in matches]
    for candidates in (raster_inputs, used_raster_inputs):
        keys = list(dict.fromkeys(map(_get_source_key, candidates)))
        ordered = {v.name: dict(zip(keys, bands)).get(_get_source_key(v)) for v in candidates}
        can_use_order = all(v.is_declared and not v.source.band for v in missing)
        is_consistent = all(ordered[name] == reference for name, reference in bindings.items())
        if len(keys) == len(bands) and can_use_order and is_consistent:
            bindings |= {v.name: bands[keys.index(_get_source_key(v))] for v in missing}
            labels = (format_band_label(rasters, bindings[v.name]) for v in missing)
            pairs = ", ".join(f"{v.name} is {label}" for v, label in zip(missing, labels))
            warning = f"Some inputs match no raster by name, and were taken in order: {pairs}."
            return bindings, [warning]
    raise _make_unbound_error(missing[0], rasters)


def _list_bands(rasters: Sequence[RasterDescriptor], indices: Sequence[int]) -> list[BandReference]:
    return [BandReference(r, b) for r in indices for b in range(len(rasters[r].band_names))]


def _get_source_key(variable: InputVariable) -> tuple[str | int, str | int]:
    return variable.source.raster or variable.name, variable.source.band


def _find_named_band(
    variable: InputVariable, rasters: Sequence[RasterDescriptor]
) -> BandReference | None:
    raster, band = _get_source_key(variable)
    if isinstance(raster, int):
        if raster > len(rasters):
            message = f"there is no raster {raster}: INPUTS has {len(rasters)}."
            raise RuleError(variable.line_number, message)
        raster_indices = [raster - 1]
    elif band and not variable.source.raster:
        raster_indices = list(range(len(rasters)))
    else:
        raster_indices = _find_name_indices(raster, [entry.name for entry in rasters])
        stems = [entry.file_stem for entry in rasters]
        raster_indices = raster_indices or _find_name_indices(raster, stems)
    bands = _list_bands(rasters, raster_indices)
    if isinstance(band, int):
        matches = [reference for reference in bands if reference.band_index == band - 1]
    elif band:
        matches = _filter_bands_by_name(band, bands, rasters)
    elif len(bands) == len(raster_indices) and raster_indices:
        matches = bands
    else:
        all_bands = _list_bands(rasters, range(len(rasters)))
        name = variable.name if raster_indices else str(raster)
        matches = _filter_bands_by_name(name, bands or all_bands, rasters)
    if raster_indices and not matches:
        first = rasters[raster_indices[0]]
        raise RuleError(
            variable.line_number,
            f"the band of {quote_text(first.name)} for input {quote_text(variable.name)} is "
            f"unknown. The raster's bands are {fuzzy.format_name_list(first.band_names)}. "
            f"{_format_binding_hint(variable, first.name)} band 1",
        )
    if len(matches) > 1:
        options = " or ".join(format_band_label(rasters, reference) for reference in matches[:2])
        raise RuleError(
            variable.line_number,
            f"{quote_text(variable.name)} could be {options}. Rename a layer, or in the rules "
            f"write: INPUT {variable.name[:60]} = raster {matches[0].raster_index + 1} "
            f"band {matches[0].band_index + 1}",
        )
    return matches[0] if matches else None


def _find_name_indices(name: str, names: list[str]) -> list[int]:
    exact, key = [i for i, other in enumerate(names) if other == name], normalise_name(name)
    return exact or [i for i, other in enumerate(names) if normalise_name(other) == key]


def _filter_bands_by_name(
    name: str, bands: list[BandReference], rasters: Sequence[RasterDescriptor]
) -> list[BandReference]:
    names = [rasters[band.raster_index].band_names[band.band_index] for band in bands]
    return [bands[index] for index in _find_name_indices(name, names)]


def _format_binding_hint(variable: InputVariable, raster_name: str) -> str:
    return f'In the rules, write: INPUT {variable.name[:60]} = "{raster_name}"'


def _make_unbound_error(variable: InputVariable, rasters: Sequence[RasterDescriptor]) -> RuleError:
    name = str(variable.source.raster or variable.name)
    if not rasters:
        message = f"{quote_text(name)} needs a raster, and INPUTS is empty."
        return RuleError(variable.line_number, message)
    names = [entry.name for entry in rasters]
    names += [band for entry in rasters if len(entry.band_names) > 1 for band in entry.band_names]
    hint = f"Add it, or rename a layer. {_format_binding_hint(variable, 'layer name')}"
    if normalise_name(name) in ("x", "y"):
        hint = f"For the cell's coordinate, write: INPUT {name} = coordinate {normalise_name(name)}"
    return RuleError(
        variable.line_number,
        f"no raster or band in INPUTS is called {quote_text(name)}. "
        f"{NameIndex(names).format_suggestion(name, 'rasters and bands')} {hint}",
    )
