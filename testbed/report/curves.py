"""Several runs side by side: who won how often, one table, and curves over what differs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from testbed.report import formats
from testbed.report.answer import MEAN_CCT, MEAN_JCT
from testbed.report.grid import Line, Run, describe_point, number_or_infinity, series_names
from testbed.report.style import (
    Chart,
    finish,
    line_style,
    log_scale,
    new_axes,
    point_style,
    short_label,
)
from testbed.report.summary import Column, Table
from testbed.results.output import file_name
from testbed.results.statistics import Comparison, Estimate, Measure


def overall_answer(runs: Sequence[Run]) -> list[str]:
    """Two policies that tie leave no winner, though both may be far better than the baseline."""
    best = Counter(winner for run in runs if (winner := _clear_winner(run)))
    better = Counter(name for run in runs for name in _better_than_baseline(run))
    label = "" if _modes(runs) == "live" else f", {_modes(runs)}"

    def tally(wins: Counter[str], feat: str) -> str:
        (first, count), *others = wins.most_common()
        lead = f"{first} {feat} in {count} of {len(runs)} runs{label}"
        return "; ".join([lead, *(f"{policy} in {count}" for policy, count in others)])

    gains = [tally(better, "beat the baseline's mean CCT") + "."] if better else []
    if not best:
        return [*gains, f"No policy was clearly best in any of the {len(runs)} runs{label}."]
    undecided = len(runs) - best.total()
    rest = f"; in {undecided}, no policy was clearly best" if undecided else ""
    verdict = tally(best, "clearly had the lowest mean CCT") + f"{rest}."
    return [verdict, *gains] if better - best else [verdict]


def runs_table(runs: Sequence[Run]) -> Table:
    comparisons = [Comparison(run.results) for run in runs]
    rows = [(run, c, p) for run, c in zip(runs, comparisons, strict=True) for p in c.policies]

    def compared(title: str, key: str, measure: Measure) -> Column:
        return Column(title, key, [c.estimate(p, measure) for _, c, p in rows], formats.seconds)

    settings = [setting for setting in runs[0].point if setting != "mode"]
    return Table(
        "runs",
        "All runs, each policy against its own run's baseline [95% interval]",
        [
            Column("run", "run", [run.name for run, _, _ in rows]),
            Column("mode", "mode", [run.results.mode for run, _, _ in rows]),
            *(Column(name, name, [run.point[name] for run, _, _ in rows]) for name in settings),
            Column("policy", "policy", [policy for _, _, policy in rows]),
            Column("trials", "trials", [len(c.trials(p)) for _, c, p in rows], formats.count),
            compared("mean CCT", "mean_cct_s", MEAN_CCT),
            compared("mean JCT", "mean_jct_s", MEAN_JCT),
        ],
    )


def curve_charts(line: Line, series: Sequence[str]) -> Iterator[Chart | None]:
    """`series` lists the policies of all runs, so that each keeps its look from chart to chart."""
    for key, title, measure in ("cct", "mean CCT", MEAN_CCT), ("jct", "mean JCT", MEAN_JCT):
        estimates: dict[str, list[Estimate | None]] = {n: [None] * len(line.runs) for n in series}
        for place, run in enumerate(line.runs):
            comparison = Comparison(run.results)
            for policy, name in series_names(run.results).items():
                estimates[name][place] = comparison.estimate(policy, measure)
        means = {name: [_mean_point(e) for e in each] for name, each in estimates.items()}
        changes = {name: [_change_point(e) for e in each] for name, each in estimates.items()}
        yield _curve(line, means, key, f"{title} (s)", f"The {title}")
        yield _curve(
            line,
            changes,
            f"{key}-change",
            f"change in {title} (%)",
            f"The change in {title} against the baseline",
        )


_Point = tuple[float, float, float]
"""A value, and how far its interval reaches below and above it."""
_GAP: _Point = (math.nan, 0, 0)


def _mean_point(estimate: Estimate | None) -> _Point:
    return (estimate.mean, 0, 0) if estimate else _GAP


def _change_point(estimate: Estimate | None) -> _Point:
    if not estimate or not estimate.change:
        return _GAP
    share = estimate.change.share
    low, high = estimate.change.interval or (share, share)
    return 100 * share, 100 * abs(share - low), 100 * abs(high - share)


def _curve(
    line: Line, points: dict[str, list[_Point]], key: str, y_label: str, subject: str
) -> Chart | None:
    axes = new_axes(_modes(line.runs), line.setting, y_label)
    numbers = np.array([number_or_infinity(value) for value in line.values])
    is_numeric = np.isfinite(numbers).all()
    # Words have no order for a line to follow, unless it is one, like `unlimited`, after numbers.
    is_ordered = np.isinf(numbers).sum() <= 1
    xs = numbers if is_numeric else np.arange(len(numbers))
    labels, handles = [], []
    for series, (name, each) in enumerate(points.items()):
        ys, *whiskers = np.array(each).T
        if np.isfinite(ys).any():
            style = line_style(series) | point_style(series)
            dodge = 0.0
            if not is_ordered:
                style["linestyle"], dodge = "", 0.5 * ((series + 0.5) / len(points) - 0.5)
            errors = whiskers if np.any(whiskers) else None
            handles.append(axes.errorbar(xs + dodge, ys, errors, elinewidth=0.7, **style))
            labels.append(name)
    if not labels:
        return None
    axes.axhline(0, color="black", linewidth=0.6)
    axes.margins(y=0.08)
    if not key.endswith("change"):
        axes.set_ylim(bottom=0)
    # Where nothing changes, the axis would span rounding errors.
    if np.ptp(axes.get_ylim()) < 1e-9:
        axes.set_ylim(-1, 1)
    if not is_numeric:
        names = [short_label(value, 20) for value in line.values]
        axes.set_xticks(xs, names)
        axes.set_xlim(-0.5, len(xs) - 0.5)
        if len(names) * max(map(len, names)) > 48:
            axes.set_xticks(xs, names, rotation=35, ha="right")
    elif numbers[-1] >= 30 * numbers[0] > 0:
        log_scale(axes, "x")
    name, caption = f"{key}-by-{file_name(line.setting)}", f"{subject} by {line.setting}"
    if line.fixed:
        name += f"-at-{file_name(describe_point(line.fixed))}"
        caption += f", at {describe_point(line.fixed)}"
    if any(handle.has_yerr for handle in handles):
        caption += ". Whiskers are 95% intervals"
    return finish(axes, name, f"{caption}.", labels, handles)


def _modes(runs: Sequence[Run]) -> str:
    return " and ".join(sorted({run.results.settings.caption for run in runs}))


def _clear_winner(run: Run) -> str | None:
    """The policy that beats every other by more than noise."""
    comparison = Comparison(run.results)
    contenders = comparison.first_trials().keys()
    for policy in contenders:
        others = contenders - {policy}
        if others and all(_beats(run, comparison, policy, other) for other in others):
            return series_names(run.results)[policy]
    return None


def _better_than_baseline(run: Run) -> Iterator[str]:
    comparison = Comparison(run.results)
    for policy in comparison.policies[1:]:
        if _beats(run, comparison, policy, comparison.baseline):
            yield series_names(run.results)[policy]


def _beats(run: Run, comparison: Comparison, policy: str, other: str) -> bool:
    change = comparison.change(policy, MEAN_CCT, against=other)
    return bool(change and change.is_gain(live=run.results.mode == "live"))
