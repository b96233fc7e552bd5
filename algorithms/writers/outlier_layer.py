"""The outliers of an interpolation, as labelled markers above its surface."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsExpression

from ...core.quality.error_types import OutlierRecord
from ...ui.styles.markers import build_labelled_outlier_style
from ...ui.translation import tr
from ..readers.point_dataset import PointDataset
from .diagnostics import write_outliers
from .outputs import RunOutputs


def write_outlier_layer(outputs: RunOutputs, dataset: PointDataset, output_name: str) -> None:
    """Write the outliers. If there are any, they load with the surface even if not requested."""
    if dataset.outliers:
        outputs.request_overlay(output_name, tr("Outliers"))
    write_outliers(outputs, dataset, output_name)
    if fields := outputs.get_column_names(output_name):
        label = _build_label_expression(fields, dataset.outliers, len(dataset.samples.bands) > 1)
        outputs.set_style(
            output_name, lambda: build_labelled_outlier_style(fields["left_out"], label)
        )


def _build_label_expression(
    fields: dict[str, str], outliers: Sequence[OutlierRecord], has_several_bands: bool
) -> str:
    """Return a label such as 'Van\\njul: 72.5 (excluded)' for each location's first outlier."""
    columns = {column: QgsExpression.quotedColumnRef(field) for column, field in fields.items()}
    first_ranks = {record.xy: rank for rank, record in reversed([*enumerate(outliers, 1)])}
    ranks = ", ".join(map(str, sorted(first_ranks.values()))) or "NULL"
    variable = "{variable}, ': ', " if has_several_bands else ""
    # Four significant digits.
    value = "if({value} = 0, 0, round({value}, 3 - floor(log10(abs({value})))))"
    status = "if({left_out} = 1, ' (excluded)', '')"
    text = f"concat({{station}}, '\\n', {variable}{value}, {status})"
    return f"if({{rank}} IN ({ranks}), {text}, NULL)".format_map(columns)
