"""Accuracy with many covariates, recovery of known rules, and cokriging."""

import csv

import accuracy
import gis
import numpy as np
from job_selection import select_jobs
from session import SHARED, load_csv_points

from fuzzysurface.core.methods.additive_rules.estimator import FuzzyRules
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.surface import Recipe

METHODS = ("auto", "fuzzyrules")
# Each rule's conditions, as (covariate, applies above 0.5), and its effect.
TRUE_RULES = {frozenset({(0, True)}): 2.0, frozenset({(1, False), (2, True)}): 3.0}


def read_best_peers():
    with open(SHARED / "accuracy/covariates/peers.csv", encoding="utf-8") as file:
        rows = {row.pop("case"): row for row in csv.DictReader(file)}
    return {
        case: min((float(rmse), peer) for peer, rmse in row.items() if peer != "mean")
        for case, row in rows.items()
    }


def compute_rmse_ratios(method, cases):
    """Return the ratio to the best reference RMSE, and the coverage, as (2, cases)."""
    peers = read_best_peers()
    rmse, coverage = np.array([accuracy.score_held_out(method, f"covariates/{c}") for c in cases]).T
    return np.array([rmse / [peers[case][0] for case in cases], coverage])


def fit_rules(samples):
    """Return each fitted rule's conditions, as (covariate, is_rising) pairs, and its effect."""
    leaf = Recipe(FuzzyRules()).train(samples).surface.list_leaves()[0]
    columns = (*leaf.continuous_indices, *leaf.categorical_indices)
    return [
        (
            {(columns[c.column], getattr(c, "one_at", 1) > getattr(c, "zero_at", 0)) for c in rule},
            effect,
        )
        for rule, effect in zip(leaf.model.conditions, leaf.model.effects[0])
    ]


def fit_synthetic_rules(seed, sample_count=300):
    """Fit data from two rules, a smooth field and noise, with 20 irrelevant covariates."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 10_000, (sample_count, 2))
    waves = np.sin(xy @ rng.normal(0, 1 / 1500, (2, 11)) + rng.uniform(0, 7, 11))
    covariates = np.hstack([rng.random((sample_count, 13)), waves[:, 1:]])
    values = waves[:, 0] + rng.normal(0, 0.5, sample_count)
    for rule, effect in TRUE_RULES.items():
        degrees = [(covariates[:, n] - 0.5) * (5 if high else -5) + 0.5 for n, high in rule]
        values += effect * np.prod(np.clip(degrees, 0, 1), axis=0)
    return fit_rules(Samples.from_arrays(xy, values, covariates, "any"))


def matches_true_rules(rules):
    """Return whether the first two rules are `TRUE_RULES`. A single condition may be negated."""
    effects = {}
    for conditions, effect in rules[:2]:
        if len(conditions) == 1 and not min(conditions)[1]:
            conditions, effect = {(min(conditions)[0], True)}, -effect
        effects[frozenset(conditions)] = effect
    return effects.keys() == TRUE_RULES.keys() and all(
        abs(effects[rule] / effect - 1) < 0.25 for rule, effect in TRUE_RULES.items()
    )


def bootstrap_meuse_first_rules(resample_count=10):
    """Return the covariates of the first rule for zinc, in each bootstrap resample."""
    names = ["dist", "ffreq", "soil", "elev"]
    with open(SHARED / "data/meuse/meuse.csv", encoding="utf-8") as file:
        rows = [[row[name] for name in ("x", "y", "zinc", *names)] for row in csv.DictReader(file)]
    table, first_rules = np.array(rows, float), []
    for seed in range(resample_count):
        resample = table[np.unique(np.random.default_rng(seed).choice(len(table), len(table)))]
        samples = Samples.from_arrays(
            resample[:, :2], resample[:, 2], resample[:, 3:], classes=(1, 2)
        )
        first_rules.append({names[column] for column, _ in fit_rules(samples)[0][0]})
    return first_rules


def score_jura_cadmium(method, training_rows=np.s_[:259], secondary_rows=None):
    """Return the MAE and RMSE at the test sites, which are the last 100 of the 359 rows."""
    files = [load_csv_points(SHARED / f"data/jura/{name}.csv") for name in ("train", "test")]
    table = {
        name: np.concatenate([gis.read_column(file, name) for file in files])
        for name in ("x", "y", "cd", "ni", "zn")
    }
    xy = np.column_stack([table["x"], table["y"]])

    def make_layer(rows, *names):
        return gis.make_points(
            xy[rows], "EPSG:21781", **{name: table[name][rows] for name in names}
        )

    settings = {
        "INPUT": make_layer(training_rows, "cd"),
        "FIELDS": ["cd"],
        "TEST": make_layer(np.s_[259:], "cd"),
    }
    if secondary_rows is not None:
        settings |= {
            "SECONDARY": make_layer(secondary_rows, "ni", "zn"),
            "SECONDARY_FIELDS": ["ni", "zn"],
        }
    result = gis.run_algorithm(method, **settings)
    return result["MAE"], result["RMSE"]


def report_accuracy():
    peers = read_best_peers()
    results = np.array([compute_rmse_ratios(method, list(peers)) for method in METHODS])
    print("| Case | Best reference | Reference RMSE |", " | ".join(f"`{m}`" for m in METHODS), "|")
    print("|---|---|" + "--:|" * (1 + len(METHODS)))
    for (case, (rmse, peer)), cells in zip(peers.items(), results.transpose(2, 0, 1)):
        print(f"| {case} | {peer} | {rmse:g} |", *(f"{a:.3f} ({b:.0%}) |" for a, b in cells))
    print(
        "| Geometric mean | | |",
        *(f"{accuracy.compute_geometric_mean(a):.3f} ({b.mean():.0%}) |" for a, b in results),
    )


def report_rule_recovery():
    rule_sets = [fit_synthetic_rules(seed) for seed in range(100, 120)]
    irrelevant_count = sum(
        any(column > 2 for column, _ in rule) for rules in rule_sets for rule, _ in rules
    )
    print(
        f"The true rules come first in {sum(map(matches_true_rules, rule_sets))} "
        f"of {len(rule_sets)} data sets."
    )
    print(
        f"{irrelevant_count} of their {sum(map(len, rule_sets))} rules use an irrelevant covariate."
    )
    river_count = sum(bool(names & {"dist", "ffreq"}) for names in bootstrap_meuse_first_rules())
    print(
        f"The first rule for zinc uses river distance or flooding in {river_count} of 10 resamples."
    )


def report_cokriging():
    print("| Cadmium at | Nickel and zinc at | `auto` | `kriging` |\n|---|---|--:|--:|")
    for primary_label, training, secondary_label, secondary in (
        ("259 sites", np.s_[:259], "none", None),
        ("259 sites", np.s_[:259], "all 359", np.s_[:]),
        ("259 sites", np.s_[:259], "the same 259", np.s_[:259]),
        ("130 sites", np.s_[:259:2], "none", None),
        ("130 sites", np.s_[:259:2], "the other 129", np.s_[1:259:2]),
    ):
        scores = [score_jura_cadmium(method, training, secondary) for method in ("auto", "kriging")]
        print(
            f"| {primary_label} | {secondary_label} |",
            *(f"{mae:.3f} ({rmse:.3f}) |" for mae, rmse in scores),
        )


JOBS = {"cases": report_accuracy, "recovery": report_rule_recovery, "cokriging": report_cokriging}

if __name__ == "__main__":
    for _, job in select_jobs(JOBS):
        job()
