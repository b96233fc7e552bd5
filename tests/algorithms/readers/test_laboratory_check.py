"""A laboratory column that is not chosen is ambiguous. Similar columns are not."""

import numpy as np
import pytest
from gis import TEMPORARY, make_points, make_scatter, run_expecting_error, run_surface

XY, VALUES = make_scatter(6)
XY, VALUES = np.repeat(XY, 2, axis=0), np.repeat(VALUES, 2)


def make_samples(columns):
    """Return two rows at each of six points. Each of `columns` is repeated to fill them."""
    filled = {name: (cells * 12)[:12] for name, cells in {"v": VALUES.tolist(), **columns}.items()}
    return make_points(XY, **filled)


@pytest.mark.parametrize(
    ("columns", "parameter"),
    [
        ({"c": ["mg/l", "mg/l", "ug/l"]}, "UNIT_FIELD"),
        ({"c": ["ppb", "mg/L", None]}, "UNIT_FIELD"),
        ({"units": ["C", "F"]}, "UNIT_FIELD"),
        ({"depth": [1], "depth_unit": ["m"], "v_unit": ["m", "ft"]}, "UNIT_FIELD"),
        ({"c": ["<", None, None]}, "QUALIFIER_FIELD"),
        ({"c": ["U", "", ""]}, "QUALIFIER_FIELD"),
        ({"c": ["U", "J", "R"]}, "QUALIFIER_FIELD"),
        ({"flag": ["ND", "B"]}, "QUALIFIER_FIELD"),
        ({"LabQualifier": ["U", "X1"]}, "QUALIFIER_FIELD"),
        ({"ParameterName": ["Atrazine", "Simazine"]}, "VARIABLE_FIELD"),
        ({"parm_cd": [618, 940]}, "VARIABLE_FIELD"),
        ({"c": ["Pb", "Zinc, dissolved"]}, "VARIABLE_FIELD"),
    ],
)
def test_unchosen_laboratory_column_is_ambiguous(columns, parameter):
    layer = make_samples(columns)
    message = run_expecting_error("idw", INPUT=layer, FIELDS=["v"], OUTPUT=TEMPORARY)
    assert f"choose '{list(columns)[-1]}' in" in message
    assert f"({parameter})" in message
    assert "(DETECT_LAB_FIELDS)" in message
    surface = run_surface("idw", layer, DETECT_LAB_FIELDS=False)
    np.testing.assert_array_equal(surface, run_surface("idw", make_samples({})))


def test_one_message_names_all_unchosen_columns():
    columns = {"analyte": ["a", "b"], "unit": ["mg/l", "m", "ug/l", "m"], "flag": ["<", ""]}
    message = run_expecting_error(
        "idw", INPUT=make_samples(columns), FIELDS=["v"], OUTPUT=TEMPORARY
    )
    assert all(f"choose '{name}' in" in message for name in columns)


@pytest.mark.parametrize(
    "columns",
    [
        {"unit": ["mg/l"]},
        {"unit": ["ug/l", "µg/L", "ppb", None]},
        {"zn": [1], "zn_unit": ["mg/l", "ug/l"], "ZnFlag": ["<", ""]},
        {"start_depth": [1], "depth_units": ["m", "ft"]},
        {"unit": ["mg/l"], "zn": [1], "unit_2": ["mg/l", "ug/l"]},
        {"flag": [""], "zn": [1], "flag_2": ["<", ""]},
        {"landuse": ["U", "R"]},
        {"landuse": ["U", "R", None]},
        {"texture": ["C", "F", "M"]},
        {"texture": ["C", "F"]},
        {"soil_unit": ["C", "F", "M"]},
        {"unit": ["Km", "Cm", "Qal", "Tv", "Jm"]},
        {"state": ["ND"]},
        {"state": ["ND", "SD", "IN", "PA", None]},
        {"qc_flag": ["U", "", "R"]},
        {"flag": ["V", "S", "U", "Z"]},
        {"mflag": ["T", "", ""], "qflag": ["", "D", "R"], "sflag": ["U", "R", "0"]},
        {"depth_class": ["<5", ">5"]},
        {"sample": ["S1", "S2"], "depth": ["top", "sub"], "lab": ["A", "B"]},
        {"date": ["2020-01-01", "2020-02-01"], "analyte": ["Lead"]},
        {"contaminant": ["Lead", "Lead", "Zinc", "Zinc"]},
        {"analyte": ["Lead", " lead"]},
        {"cd": [1], "hg": [1], "below_dl": ["cd", "hg"]},
        {"v": ["<5", "7", "9"], "flag": ["U", "", ""]},
    ],
    ids=str,
)
def test_legitimate_table_is_mapped(columns):
    surface = run_surface("idw", make_samples(columns))
    plain = make_samples({name: cells for name, cells in columns.items() if name == "v"})
    np.testing.assert_array_equal(surface, run_surface("idw", plain))


def test_units_may_differ_between_analytes_and_filtered_rows():
    layer = make_samples({"analyte": ["Lead", "Iron"], "unit": ["ug/l", "mg/l"]})
    both = run_surface("idw", layer, VARIABLE_FIELD="analyte")
    assert layer.setSubsetString("analyte = 'Lead'")
    np.testing.assert_array_equal(run_surface("idw", layer)[0], both[1])


def test_analytes_at_different_times_are_not_replicates():
    layer = make_samples({"parameter": ["a", "b"], "year": [2020, 2021]})
    assert len(run_surface("idw", layer, TIME_FIELD=["year"])) == 2
