"""Inference on parsed and exported systems, compared with scikit-fuzzy, Octave and formulas."""

import re
from dataclasses import dataclass, replace
from math import exp, log

import numpy as np
import pytest
from fuzzy_systems import MEMBERSHIP_SHAPES, evaluate_in_octave, generate_fis
from skfuzzy import trapmf, trimf

from fuzzysurface.core.data.bands import Band
from fuzzysurface.core.data.variables import Covariate
from fuzzysurface.core.explain.export import RuleExporter
from fuzzysurface.core.fuzzy_inference.engine import InferenceEngine
from fuzzysurface.core.fuzzy_inference.fis_writer import format_fis
from fuzzysurface.core.fuzzy_inference.parser import parse_system
from fuzzysurface.core.fuzzy_inference.system import (
    CATEGORY_SHAPE,
    Conjunction,
    Consequent,
    FuzzyRule,
    FuzzySet,
    FuzzySystem,
    InferenceMethods,
    InputVariable,
    LinearExpression,
    LinearTerm,
    OutputVariable,
    Proposition,
)
from fuzzysurface.core.fuzzy_inference.text_writer import format_system
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.model.base import Model, Prediction
from fuzzysurface.core.model.composite import CovariateSubsetModel, WeightedSumModel
from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.postprocessing.distribution import PredictiveDistribution
from fuzzysurface.core.postprocessing.transform import Transform
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.surface import Surface

POINTS = np.random.default_rng(0).uniform(0, 10, (4, 2))


def evaluate_system(system, **values):
    """Return the outputs of a system or rule text for the input `values`."""
    system = parse_system(system) if isinstance(system, str) else system
    arrays = {
        variable.name: np.array(values[variable.source.raster or variable.name], float, ndmin=1)
        for variable in system.find_used_inputs()
    }
    return InferenceEngine(system)(arrays, len(next(iter(arrays.values()))))[0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_mamdani_output_matches_scikit_fuzzy_control_system():
    pytest.importorskip("networkx")
    from skfuzzy import control

    a, b = (control.Antecedent(np.linspace(0, 10, 11), name) for name in "ab")
    c = control.Consequent(np.linspace(0, 30, 601), "c")
    a["low"], a["high"] = trimf(a.universe, (0, 0, 8)), trimf(a.universe, (3, 10, 10))
    b["mid"] = trapmf(b.universe, (1, 4, 6, 9))
    c["few"], c["many"] = trimf(c.universe, (0, 5, 15)), trimf(c.universe, (10, 25, 30))
    rules = [control.Rule(a["low"] | ~b["mid"], c["few"])]
    rules.append(control.Rule(a["high"] & b["mid"], c["many"] % 0.6))
    simulation = control.ControlSystemSimulation(control.ControlSystem(rules))
    values = dict(zip("ab", np.random.default_rng(0).uniform(-1, 11, (2, 40))))
    simulation.inputs({name: array.copy() for name, array in values.items()})
    simulation.compute()
    text = """INPUT a from 0 to 10; low = triangle 0 0 8; high = triangle 3 10 10
        INPUT b from 0 to 10; mid = trapezoid 1 4 6 9
        OUTPUT c from 0 to 30; few = triangle 0 5 15; many = triangle 10 25 30
        IF a is low OR b is not mid THEN c is few
        IF a is high AND b is mid THEN c is many WEIGHT 0.6"""
    np.testing.assert_allclose(
        evaluate_system(text, **values)[0], simulation.output["c"], atol=0.03
    )


def test_fis_output_matches_octave(tmp_path):
    """Omitted: Octave's bisector returns an index, and its drastic_product of one operand is 0."""
    cases = [
        ("mamdani", ("min", "max", "min", "max", "centroid")),
        ("mamdani", ("prod", "algebraic_sum", "prod", "sum", "centroid")),
        ("mamdani", ("hamacher_product", "einstein_sum", "min", "max", "lom")),
        ("sugeno", ("prod", "hamacher_sum", "prod", "sum", "wtaver")),
        ("sugeno", ("einstein_product", "drastic_sum", "prod", "sum", "wtsum")),
        ("sugeno", ("min", "max", "min", "max", "wtaver")),
        ("sugeno", ("bounded_difference", "bounded_sum", "prod", "sum", "wtsum")),
        ("sugeno", ("min", "sum", "prod", "sum", "wtsum")),
        ("sugeno", ("algebraic_product", "max", "prod", "algebraic_sum", "wtaver")),
    ]
    paths = [tmp_path / f"{seed}.fis" for seed in range(len(cases))]
    for seed, (path, case) in enumerate(zip(paths, cases)):
        fis_with_hedges = generate_fis(seed, *case).replace("-1 0, 2 3 (", "-1.20 0, 2.05 3 (")
        path.write_text(fis_with_hedges, encoding="ascii")
    for path, expected in zip(paths, evaluate_in_octave(paths, POINTS[:2], 1501)):
        actual = evaluate_system(
            path.read_text(encoding="ascii"), I1=POINTS[:2, 0], I2=POINTS[:2, 1]
        )
        np.testing.assert_allclose(actual.T.ravel(), expected, atol=1e-2)


def test_surplus_parameters_and_centroid_integral_match_octave(tmp_path):
    """Octave 0.4.6 rejects surplus parameters, and its `centroid` is the trapezoidal integral."""
    path = tmp_path / "reference.fis"
    path.write_text(generate_fis(0), encoding="ascii")
    text, set_count = re.subn(r"(mf',.*)]", r"\1 100]", generate_fis(0))
    assert all(f"'{shape}'" in text for shape in MEMBERSHIP_SHAPES)
    system = parse_system(text.replace("'centroid'", "'centroid_integral'"))
    actual = evaluate_system(system, I1=POINTS[:, 0], I2=POINTS[:, 1])
    np.testing.assert_allclose(
        actual.T.ravel(), evaluate_in_octave([path], POINTS, 501)[0], atol=2e-3
    )
    assert len(system.notes) == set_count


@pytest.mark.parametrize(
    ("shape", "x", "expected"),
    [
        ("linsmf 2 6", [0, 3, 7], [0, 0.25, 1]),
        ("linzmf 2 2", [1, 2, 3], [1, 0, 0]),
        ("smf 2 2", [1, 2, 3], [0, 1, 1]),
        ("zmf 2 2", [1, 2, 3], [1, 1, 0]),
        ("pimf 1 1 2 2", [0, 1, 2, 3], [0, 1, 1, 0]),
        ("dsigmf [9 7 9 2]", [4.5], [1]),
        ("gauss2mf [1 6 1 4]", [5], [exp(-1)]),
        ("below 200 softness 40", [200, 240, 1e9], [0.5, 1 / (1 + exp(1)), 0]),
        ("around 5 spread 2", [7], [exp(-0.5)]),
        ("above 0.1", [np.float32(0.1), 0.1, 0.11], [0, 0, 1]),
        ("between 0.1 and 0.7", [np.float32(0.1), np.float32(0.7), 0.71], [1, 1, 0]),
        ("class 1,2, 5-7 or 16777217", [1, 2, 1.2, 6, 16777216, 16777217], [1, 1, 0, 1, 0, 1]),
        ("not very rises 0 10", [5], [0.75]),
    ],
)
def test_membership_functions_match_known_values(shape, x, expected):
    text = f"OUTPUT v; BASE v is 0; IF a is {shape} THEN v is 1 higher"
    np.testing.assert_allclose(evaluate_system(text, a=x)[0], expected, atol=1e-9)


def test_numeric_consequents_are_averaged_before_adjustments():
    text = """INPUT a from 0 to 10; low = falls 0 10; high = rises 0 10
        OUTPUT v; plenty = 100
        IF a is low THEN v is 4 + 3 * a - a * 1 - b
        IF a is high THEN v is plenty
        IF b > 0 THEN v is 3 lower, 5 higher per 10 of a from 2
        FINALLY v is at most 90; FINALLY v is 2 times lower; FINALLY v is 1 higher"""
    first_output = 0.6 * (4 + 8 - 1) + 40 - 3 + 1
    expected = np.array([first_output, 4, 90]) / 2 + 1
    np.testing.assert_allclose(evaluate_system(text, a=[4, -50, 10], b=[1, 0, 0])[0], expected)


def test_nearest_rule_dominates_when_gaussian_memberships_underflow():
    text = """USE prod FOR AND; OUTPUT v
        IF a is around 0 spread 1 AND b is around 0 spread 1 THEN v is 1
        IF a is around 100 spread 1 THEN v is 2"""
    np.testing.assert_allclose(evaluate_system(text, a=[45, 50, 55], b=[0, 0, 0])[0], [1, 1.5, 2])


def test_unfired_cells_are_counted_and_use_otherwise_value():
    text = "OUTPUT v from 0 to 9; IF a is above 5 THEN v is triangle 0 3 6"
    actual, statistics = InferenceEngine(parse_system(text))(
        {"a": np.tile([1.0, 2, 7], 9000)}, 27_000
    )
    np.testing.assert_allclose(actual[0, -3:], [np.nan, np.nan, 3], atol=1e-3)
    counts = statistics.unfired_counts[0], statistics.fired_counts[0], statistics.dominant_counts[0]
    assert counts == (18_000, 9000, 9000)
    for keyword in ("OTHERWISE", "else"):
        assert evaluate_system(f"{text}; {keyword} v is -1", a=1)[0] == -1


def build_additive_system(transform):
    """Return a system of two additive rules whose names need quoting or escaping."""
    near = Proposition("dist to IF", FuzzySet("sigmf", (-0.025, 200.0), "low"))
    beyond = Proposition("dist to IF", FuzzySet("linsmf", (50.0, 150.0), "low"))
    soils = Proposition("Böden", FuzzySet(CATEGORY_SHAPE, (2.0, 3.0, 5.0)))
    linear_expression = LinearExpression(-0.2, (LinearTerm("dist to IF", 0.001, 300.0),))
    rule_terms = [
        (Conjunction((near, beyond, soils)), LinearExpression(log(2.1))),
        (replace(soils, negated=True), linear_expression),
    ]
    return FuzzySystem(
        (InputVariable("dist to IF", (0.0, 1000.0)), InputVariable("Böden")),
        (OutputVariable('Zn "total"', None, LinearExpression(5.0), transform, 1.08, -3.0, 0.0),),
        tuple(
            FuzzyRule(condition, (Consequent('Zn "total"', expression, is_additive=True),))
            for condition, expression in rule_terms
        ),
        InferenceMethods(conjunction="prod"),
    )


def compute_additive_output(distance, soil):
    """Return the output of `build_additive_system` before the back-transform."""
    soil_mask = np.isin(soil, (2, 3, 5))
    firing_strength = (
        np.clip((distance - 50) / 100, 0, 1) / (1 + np.exp(0.025 * (distance - 200))) * soil_mask
    )
    return 5 + firing_strength * log(2.1) + ~soil_mask * (-0.2 + 0.001 * (distance - 300))


DISTANCES, SOIL_CODES = np.linspace(0, 400, 16), np.arange(16) % 8


@pytest.mark.parametrize("format_text", [format_system, format_fis])
@pytest.mark.parametrize(
    ("transform", "back_transform"), [("", abs), ("log", np.exp), ("sqrt", np.square)]
)
def test_additive_system_round_trips_through_text_and_fis(format_text, transform, back_transform):
    system = parse_system(format_text(build_additive_system(transform)))
    assert system.output_names == ['Zn "total"']
    actual = evaluate_system(system, **{"dist to IF": DISTANCES, "Böden": SOIL_CODES})[0]
    np.testing.assert_allclose(
        actual, 1.08 * back_transform(compute_additive_output(DISTANCES, SOIL_CODES)) - 3, rtol=1e-5
    )


def test_additive_system_exports_readable_text_and_valid_octave_fis(tmp_path):
    text = format_system(build_additive_system("log"))
    assert 'is class 2, 3, 5\n    THEN "Zn ""total""" is 2.1 times higher' in text
    (tmp_path / "a.fis").write_text(format_fis(build_additive_system("log")), encoding="ascii")
    actual = evaluate_in_octave(
        [tmp_path / "a.fis"], np.column_stack([DISTANCES, SOIL_CODES, DISTANCES])
    )[0]
    np.testing.assert_allclose(actual, compute_additive_output(DISTANCES, SOIL_CODES), atol=1e-9)


@dataclass(frozen=True, eq=False)
class DoublingModel(Model):
    """A FuzzyExportable model in log units that doubles the target where the covariate is high."""

    def predict(self, sites, return_variance=False):
        mean = log(2) * np.clip(sites.covariates.T, 0, 1)
        return Prediction(mean, 0 * mean)

    def to_fuzzy_system(self, formatter, band_index):
        """Return the single additive rule that is equivalent to `predict`."""
        high = Proposition(formatter.continuous[0].name, FuzzySet("linsmf", (0.0, 1.0), "high"))
        rule = FuzzyRule(
            high, (Consequent(formatter.target_name, LinearExpression(log(2)), is_additive=True),)
        )
        return FuzzySystem(
            (InputVariable(high.variable),),
            (OutputVariable(formatter.target_name, base=LinearExpression(0.0)),),
            (rule,),
        )


def test_export_includes_bias_correction_for_omitted_residuals():
    rng = np.random.default_rng(0)
    noise = Samples.from_arrays(rng.uniform(0, 1000, (300, 2)), rng.normal(0, 0.6, 300))
    residual_model = CovariateSubsetModel(Kriging().fit(noise, Progress()).model, (), ())
    log_model = WeightedSumModel.from_weights([DoublingModel(), residual_model], [1, 1], 1)
    model, covariates = CovariateSubsetModel(log_model, (0,), ()), (Covariate("wet"),)
    distribution = PredictiveDistribution(transform=Transform("log", 0.5, 99))
    surface = Surface("Rules", (Band("zinc"),), covariates, model, (distribution,))
    text = format_system(RuleExporter(SavedModel(surface), 0).build_system())
    assert "IF wet is high THEN zinc is 2 times higher" in text
    assert "adds kriged residuals" in text
    expected = np.array([1, 2]) * exp(noise.values.var() / 2) - 0.5
    np.testing.assert_allclose(evaluate_system(text, wet=[0, 1])[0], expected, rtol=0.03)
