"""What a run found, in plain sentences."""

import re
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from controller.model.units import format_rate
from testbed.report.formats import plural, seconds, signed_percent
from testbed.results.saved import Results
from testbed.results.statistics import CONFIDENCE, NEGLIGIBLE, Change, Comparison, Measure

MEAN_CCT: Measure = attrgetter("mean_cct_s")
MEAN_JCT: Measure = attrgetter("mean_jct_s")


def results_label(results: Results) -> str:
    """What must be said wherever their figures appear."""
    marks = ["simulated"] * (results.mode == "simulated")
    marks += ["oracle"] * results.settings.is_oracle
    return f" ({', '.join(marks)})" if marks else ""


def describe_run(results: Results) -> str:
    settings, source = results.settings, results.settings.source
    file = source.trace or source.job
    parts = [
        Path(file).name if file else source.workload or source.scenario or "the default mix",
        *(["quick"] if source.quick and not file else []),
        *([] if source.scale == 1 else [f"scale {source.scale:g}"]),
        f"{settings.workers} workers at {format_rate(settings.link_rate_bps)}",
        settings.topology + (" routed by prediction" if settings.routing == "predicted" else ""),
        *([f"hard cases {source.hard_cases}"] if source.hard_cases else []),
        *(f"fault {fault}" for fault in settings.faults),
        *([] if settings.predictor == "prophet" else [f"predictor {settings.predictor}"]),
        f"{settings.queues} queue{'' if settings.queues == 1 else 's'}",
        plural(len({trial.repeat for trial in results.trials}), "repeat"),
    ]
    if settings.engine != "toy":
        work = source.job or source.workload or "the default workload"
        parts[0] = f"{work} on {settings.engine.title()}"
    if settings.datapath == "kernel":
        parts.insert(-1, "kernel datapath")
    return f"{results.mode.capitalize()}: {', '.join(parts)}"


def answer(results: Results) -> list[str]:
    """The first sentence is the verdict, and the rest qualify it."""
    comparison, live = Comparison(results), results.mode == "live"
    label = results_label(results)
    means_s = {
        policy: mean_s
        for policy in comparison.policies
        if (mean_s := comparison.mean(policy, MEAN_CCT)) is not None
    }
    changes = {
        policy: change
        for policy in comparison.policies[1:]
        if (change := comparison.change(policy, MEAN_CCT, against=comparison.baseline))
    }
    if not any(means_s.values()):
        has_valid = any(trial.valid for trial in results.trials)
        cause = "no bytes crossed the network" if has_valid else "no trial was valid"
        return [f"There is no result: {cause}."]
    if not changes:
        means = ", ".join(f"{seconds(mean_s)} under {policy}" for policy, mean_s in means_s.items())
        lack = " There is no pair of valid trials to compare." * (len(comparison.policies) > 1)
        return [f"Mean CCT was {means}{label}.{lack}"]

    ranking = sorted(changes, key=lambda policy: changes[policy].share)
    best, baseline = ranking[0], comparison.baseline
    told = " under the oracle" * results.settings.is_oracle
    sentences = [_verdict(p, baseline, f"mean CCT{told}", changes[p], live) for p in ranking]
    job_change = comparison.change(best, MEAN_JCT, against=baseline)
    if job_change and not results.settings.source.trace:
        sentences.insert(1, _verdict(best, baseline, "mean JCT", job_change, live))
    if len(ranking) > 1 and changes[best].is_gain(live=live):
        margin = comparison.change(best, MEAN_CCT, against=ranking[1])
        if margin and margin.is_noise(live=live):
            sentences.append(f"{best} and {ranking[1]} cannot be told apart.")
    if live and changes[best].interval is None:
        sentences.append(
            "One pair of trials gives no confidence interval; use --repeats 3 or more."
        )
    return sentences


def _verdict(policy: str, baseline: str, measure: str, change: Change, live: bool) -> str:
    size, is_noise = f"{abs(change.share):.1%}", change.is_noise(live=live)
    if is_noise:
        sentence = f"No difference in {measure} between {policy} and {baseline}"
        if abs(change.share) >= NEGLIGIBLE:
            sentence += f": {signed_percent(change.share)} is within the noise"
    elif change.share < 0:
        sentence = f"{policy} cut {measure} by {size} against {baseline}"
    else:
        sentence = f"{policy} lost to {baseline}: its {measure} was {size} higher"
    remarks = [] if live else ["simulated"]
    if change.interval:
        low, high = map(signed_percent, change.interval)
        if not is_noise:
            # The sentence has already said which way.
            low, high = (f"{end:.1%}" for end in sorted(map(abs, change.interval)))
        remarks.append(f"{CONFIDENCE:.0%} interval {low} to {high}, {change.pairs} pairs")
    return f"{sentence} ({'; '.join(remarks)})." if remarks else f"{sentence}."


def unfinished(runs: Sequence[Results], unstarted_runs: int) -> list[str]:
    """An interrupted run's answer would otherwise pass for the final one."""
    lacking = sum(
        max(run.settings.repeats * len(run.settings.policies) - len(run.trials), 0) for run in runs
    )
    counts = {"trial": lacking, "whole grid point": unstarted_runs}
    missing = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
    return [f"This is unfinished: it lacks {missing}, which --resume runs."] if missing else []


def invalid_trials(results: Results) -> list[str]:
    return [
        f"{trial.policy}, repeat {trial.repeat}: {'; '.join(trial.problems)}"
        for trial in results.trials
        if not trial.valid
    ] + [
        f"{trial.policy}, repeat {trial.repeat}, its capture alone: {'; '.join(capture.problems)}"
        for trial in results.trials
        if (capture := trial.capture) and not capture.valid
    ]


def notes(results: Results) -> list[str]:
    """Each note once, with its policies unless it holds for all.

    Where repeats give one note with other figures, the first stands for them all.
    """
    policies_of: dict[str, set[str]] = {}
    first_repeat: dict[tuple[str, str], int] = {}
    for trial in sorted(results.trials, key=attrgetter("repeat")):
        for note in trial.notes:
            wording = re.sub(r"\d[\d.,]*", "0", note)
            if first_repeat.setdefault((trial.policy, wording), trial.repeat) == trial.repeat:
                policies_of.setdefault(note, set()).add(trial.policy)
    everyone = results.policies
    return [
        note
        if len(policies) == len(everyone) or any(note.startswith(p) for p in policies)
        else f"{', '.join(p for p in everyone if p in policies)}: {note}"
        for note, policies in policies_of.items()
    ]
