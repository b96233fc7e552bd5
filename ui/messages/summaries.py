"""Summary sentences for the log and the top of each report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...core.evaluation.learning_curve import (
    RMSE_TOLERANCE,
    LearningCurvePoint,
    find_sufficient_density,
)
from ...core.forecasting.baselines import REGRESSION_BASELINES
from ...core.model.rule_text import RuleFormatter

# The forecaster imports scipy.signal and scipy.stats, which takes longer than making a small map.
if TYPE_CHECKING:
    from ...core.evaluation.comparison import MethodRank
    from ...core.forecasting.backtest import BacktestResult, SeriesTrainingResult

UNVALIDATED_MODEL_MESSAGE = (
    "There is no test set, so this model's error is unknown. Set a test fraction to estimate it."
)
# A baseline whose RMSE exceeds the model's by at most this fraction is reported as a tie.
RMSE_TIE_TOLERANCE = 0.02


def format_percent(fraction: float) -> str:
    return f"{fraction:.0%}" if math.isfinite(fraction) else "none"


def join_group_summaries(summaries: Sequence[tuple[str, str]]) -> str:
    """Return a 'title: summary' line for each pair, or only the summary if there is one pair."""
    if len(summaries) == 1:
        return summaries[0][1]
    return "\n".join(f"{title}: {summary}" for title, summary in summaries)


def summarise_series_result(
    result: SeriesTrainingResult, formatter: RuleFormatter, concurrent_predictors: Sequence[str]
) -> str:
    """Summarise the test scores, and name any `concurrent_predictors` (from the predicted row)."""
    lines = [_describe_series_scores(result, formatter)]
    if concurrent_predictors:
        names = ", ".join(concurrent_predictors[:5])
        names += " and others" if len(concurrent_predictors) > 5 else ""
        lines.append(
            f"This is not a forecast: each value is estimated from the same row's {names}. To "
            "forecast from earlier rows only, set a forecast horizon (HORIZON)."
        )
    return "\n".join(lines)


def _describe_series_scores(result: SeriesTrainingResult, formatter: RuleFormatter) -> str:
    if result.validation is None:
        return UNVALIDATED_MODEL_MESSAGE
    model, *baselines = result.method_scores
    best = min(baselines, key=lambda entry: entry.scores.rmse)
    is_better = best.scores.rmse < model.scores.rmse
    ranking = "did better" if is_better else "was the best baseline, and did no better"
    sentences = [
        f" {entry.method} had {formatter.format_value(entry.scores.rmse)}."
        for entry in baselines
        if entry is not best and entry.method not in REGRESSION_BASELINES
    ]
    return (
        f"On the test set (the last {model.scores.value_count:,} rows), the model's RMSE (typical "
        f"error) was {formatter.format_value(model.scores.rmse)}, and its 90% prediction intervals "
        f"contained {format_percent(result.validation.coverage)} of the values. {best.method} "
        f"{ranking}, with {formatter.format_value(best.scores.rmse)}.{''.join(sentences)}"
    )


def summarise_backtest(backtest: BacktestResult | None, formatter: RuleFormatter) -> str:
    """Summarise the RMSE of the model and the baselines. Regressions appear only if better."""
    if backtest is None:
        return UNVALIDATED_MODEL_MESSAGE
    name, *baselines = backtest.validations
    model_rmse, pooled = backtest.compute_rmse_by_lead_time(name), backtest.pool_validations(name)
    errors = f"{formatter.format_value(model_rmse[0])} one step ahead"
    if len(model_rmse) > 1:
        errors += (
            f", {formatter.format_value(model_rmse[-1])} at step {len(model_rmse)} and "
            f"{formatter.format_value(pooled.scores.rmse)} over all steps"
        )
    value_count = backtest.model_validations[0].validation.scores.value_count
    overview = (
        f"On the test set (the last {value_count:,} values, each forecast from earlier rows only), "
        f"the RMSE (typical error) was {errors}. The 90% prediction intervals contained "
        f"{format_percent(pooled.coverage)} of the values."
    )
    sentences = []
    for baseline in baselines:
        baseline_rmse = backtest.pool_validations(baseline).scores.rmse
        rmse_text = formatter.format_value(baseline_rmse)
        is_lower = backtest.compute_rmse_by_lead_time(baseline) < model_rmse
        better_steps = [str(step) for step, lower in enumerate(is_lower, 1) if lower]
        if baseline_rmse < pooled.scores.rmse:
            sentences.append(f"{baseline} did better, with {rmse_text}.")
        elif baseline not in REGRESSION_BASELINES:
            is_worse = baseline_rmse > (1 + RMSE_TIE_TOLERANCE) * pooled.scores.rmse
            outcome = "did worse" if is_worse else "did as well"
            steps = f"step{'s' if len(better_steps) > 1 else ''} {', '.join(better_steps)}"
            exception = f", and better at {steps}" if better_steps else ""
            sentences.append(f"{baseline} {outcome}, with {rmse_text}{exception}.")
    return f"{overview}\n{' '.join(sentences)}"


def summarise_comparison(
    method_ranks: list[MethodRank], formatter: RuleFormatter, description: str
) -> str:
    """Name the best method and any that tie with it. `description` names the validation scheme."""
    best, *runners_up = method_ranks
    tied = [rank.method for rank in runners_up if not rank.is_significantly_worse]
    significance = "Its advantage over every other method is statistically significant"
    if tied:
        significance = f"Its advantage over {', '.join(tied)} is not statistically significant"
    rmse = formatter.format_value(best.scores.rmse)
    return f"'{best.method}' had the lowest RMSE, {rmse}, in {description}. {significance}."


def summarise_learning_curve(
    curve_points: list[LearningCurvePoint], formatter: RuleFormatter
) -> str:
    """State the lowest RMSE, and the smallest sample count within `RMSE_TOLERANCE` of it."""
    sufficient = find_sufficient_density(curve_points)
    if sufficient is None:
        return (
            "There are too few locations to train these methods on a subset. Add samples or try "
            "IDW."
        )
    best, sparsest = sufficient
    rmse = formatter.format_value(best.rmse)
    text = f"With {best.location_count:,} locations, '{best.method}' had the lowest RMSE, {rmse}."
    if sparsest is best:
        return (
            f"{text} No smaller subset was within {RMSE_TOLERANCE:.0%} of that RMSE, so keep all "
            "the locations; more samples may help."
        )
    return (
        f"{text} About {sparsest.location_count:,} locations would keep the RMSE within "
        f"{RMSE_TOLERANCE:.0%} of that value ({formatter.format_value(sparsest.rmse)})."
    )
