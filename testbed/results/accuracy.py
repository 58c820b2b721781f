"""How well a trial's flows were foreseen."""

import numpy as np

from testbed.results.figures import mean, percentile, ratio
from testbed.results.flows import FlowTable, join_captured_flows
from testbed.results.log import TrialLog
from testbed.results.trial import CaptureScore, ForecastScore, PredictionScore


def score_prediction(flows: FlowTable) -> PredictionScore:
    real, predicted = flows.size_bytes > 0, flows.predicted_bytes > 0
    found = real & predicted
    lead_s = np.where(found, flows.lead_s, np.nan)
    timed = np.isfinite(lead_s)
    widths_s = flows.establish_high_s - flows.establish_low_s
    has_interval = timed & np.isfinite(widths_s)
    hit = (flows.establish_low_s <= lead_s) & (lead_s <= flows.establish_high_s)
    wrong_bytes = np.abs(flows.predicted_bytes - flows.size_bytes).sum()
    return PredictionScore(
        flows=int(real.sum()),
        predicted_flows=int(predicted.sum()),
        recall=mean(found[real]),
        precision=mean(found[predicted]),
        size_error=ratio(float(wrong_bytes), float(flows.size_bytes.sum())),
        ahead_share=mean((lead_s >= 0)[real]),
        median_lead_s=percentile(lead_s[timed], 50),
        establish_hit_rate=mean(hit[has_interval]),
        establish_mean_width_s=mean(widths_s[has_interval]),
    )


def score_capture(log: TrialLog) -> CaptureScore | None:
    if log.capture is None:
        return None
    if log.capture.problems:
        return CaptureScore(valid=False, problems=tuple(log.capture.problems))
    score = score_prediction(join_captured_flows(log))
    return CaptureScore(valid=True, marked_share=mean(log.capture.marked), **dict(score))


def score_forecasts(log: TrialLog) -> ForecastScore:
    """Forecasts are estimates, and so are kept apart from the exact predictions."""
    real_bytes = {coflow.id: coflow.shuffled_bytes for coflow in log.coflows}
    rows = [
        (real, *forecast[1:])
        for forecast in log.forecasts
        if (real := real_bytes.get(forecast.stage.coflow_id))
    ]
    if not rows:
        return ForecastScore()
    truth, finished_share, size, low, high = np.array(rows).T
    widths = (high - low) / truth
    return ForecastScore(
        forecasts=len(rows),
        size_error=float(np.abs(size - truth).sum() / truth.sum()),
        hit_rate=float(np.mean((low.round() <= truth) & (truth <= high.round()))),
        early_band_width=percentile(widths[finished_share < 0.5], 50),
        late_band_width=percentile(widths[finished_share >= 0.5], 50),
    )
