"""A row of the speed table, and checks that the plugin and its peer give the same result."""

import numpy as np


def print_comparison(job, seconds, peer, peer_seconds, result):
    """Print one Markdown table row with both run times and their ratio."""
    times = f"{seconds:.3g} | {peer} | {peer_seconds:.3g} | {peer_seconds / seconds:.1f}x"
    print(f"| {job} | {times} | {result} |", flush=True)


def check_agreement(actual, expected, scale, tolerance=1e-4):
    difference = np.abs(actual - expected).max() / np.ptp(scale)
    if not difference < tolerance:
        raise SystemExit(f"The results differ by {difference:.1e} of the range.")
    return f"{difference:.0e} of the range"


def check_rmse(actual, expected):
    if not actual < 1.02 * expected:
        raise SystemExit(f"The RMSE, {actual:.4g}, exceeds the peer's, {expected:.4g}.")
    return f"RMSE {actual:.3f}, peer {expected:.3f}"


def compute_rms(errors):
    return float(np.sqrt(np.mean(errors**2)))
