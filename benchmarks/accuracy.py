"""Cross-validation RMSE on the ten cases in ../shared/accuracy, relative to the references."""

import csv
import sys

import gis
import numpy as np
from session import SHARED, load_csv_points

PEERS = ("idw", "automap", "tps", "gam")
METHODS = (
    "auto",
    "kriging",
    "idw",
    "takagisugeno",
    "anfis",
    "fuzzygenetic",
    "fuzzyneural",
    "fuzzyrules",
)


def read_peer_rmse():
    with open(SHARED / "accuracy/peers.csv", encoding="utf-8") as file:
        return {
            row["case"]: {name: float(row[name]) for name in PEERS} for row in csv.DictReader(file)
        }


def score_held_out(method, case):
    """Return the RMSE and the coverage of the 90% intervals, with default settings."""
    layer = load_csv_points(SHARED / f"accuracy/{case}.csv")
    covariates = [
        name for name in layer.fields().names() if name not in ("x", "y", "value", "fold")
    ]
    result = gis.run_algorithm(
        method,
        INPUT=layer,
        FIELDS=["value"],
        COVARIATE_FIELDS=covariates,
        FOLD_FIELD="fold",
        OUTPUT_RESIDUALS=gis.TEMPORARY,
    )
    low, observed, high = (
        gis.read_column(result["OUTPUT_RESIDUALS"], name)
        for name in ("lower90", "observed", "upper90")
    )
    if len(observed) != np.count_nonzero(gis.read_column(layer, "fold")):
        raise SystemExit(f"{method} was not tested on the same rows of {case} as the peers.")
    return result["RMSE"], np.mean((low <= observed) & (observed <= high))


def compute_geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def main(methods):
    peer_rmse = read_peer_rmse()
    results = {
        case: {method: score_held_out(method, case) for method in methods} for case in peer_rmse
    }
    print("| Case | Best reference | Reference RMSE |", " | ".join(f"`{m}`" for m in methods), "|")
    print("|---|---|" + "--:|" * (1 + len(methods)))
    for case, scores in peer_rmse.items():
        best = min(scores, key=scores.get)
        cells = [
            f"{rmse / scores[best]:.3f} ({coverage:.0%})"
            for rmse, coverage in results[case].values()
        ]
        print(f"| {case} | {best} | {scores[best]:g} |", " | ".join(cells), "|")
    for name, peers in (("best reference", PEERS), ("automap", ("automap",))):
        means = [
            compute_geometric_mean(
                [results[c][m][0] / min(peer_rmse[c][p] for p in peers) for c in peer_rmse]
            )
            for m in methods
        ]
        print(f"| Geometric mean | {name} | |", " | ".join(f"{mean:.3f}" for mean in means), "|")
    print(
        "| Mean coverage | | |",
        " | ".join(f"{np.mean([results[c][m][1] for c in peer_rmse]):.0%}" for m in methods),
        "|",
    )


if __name__ == "__main__":
    main(sys.argv[1:] or METHODS)
