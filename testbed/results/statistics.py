"""Each policy against the baseline, over the repeats in which both were valid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from testbed.results.saved import Results
from testbed.results.trial import Trial

Measure = Callable[[Trial], float | None]

CONFIDENCE = 0.95
# Two reruns of one live trial can differ by this much, however well a few pairs happen to agree:
# each varies by 3%, so their difference by 4.2%, and this is 2.4 times that.
LIVE_NOISE = 0.10
# Below this, a change prints as 0.0%.
NEGLIGIBLE = 0.0005


@dataclass(frozen=True)
class Change:
    """A share of the baseline: -0.25 is a quarter less."""

    share: float
    pairs: int
    interval: tuple[float, float] | None

    def is_noise(self, *, live: bool) -> bool:
        if abs(self.share) < NEGLIGIBLE:
            return True
        if self.interval and self.interval[0] <= 0 <= self.interval[1]:
            return True
        return live and abs(self.share) < LIVE_NOISE / math.sqrt(self.pairs)

    def is_gain(self, *, live: bool) -> bool:
        return self.share < 0 and not self.is_noise(live=live)


@dataclass(frozen=True)
class Estimate:
    mean: float
    change: Change | None = None


def paired_change(pairs: Sequence[tuple[float, float]]) -> Change | None:
    """The ratio of the means of (baseline, value) pairs, less one.

    Its t interval comes from how far each pair strays from that ratio, so a seed that is heavy
    for both sides does not widen it.
    """
    baseline = fmean(base for base, _ in pairs) if pairs else 0
    if not baseline:
        return None
    ratio = fmean(value for _, value in pairs) / baseline
    if len(pairs) == 1:
        return Change(ratio - 1, 1, None)
    from scipy.special import stdtrit  # Slow to load, and a single repeat does without.

    spread = stdev(value - ratio * base for base, value in pairs) / baseline
    margin = float(stdtrit(len(pairs) - 1, (1 + CONFIDENCE) / 2)) * spread / math.sqrt(len(pairs))
    return Change(ratio - 1, len(pairs), (max(ratio - margin, 0) - 1, ratio + margin - 1))


class Comparison:
    """The trials of a run that count, by policy. The first policy is the baseline."""

    def __init__(self, results: Results) -> None:
        self.policies = results.policies
        self.baseline = self.policies[0] if self.policies else ""
        self._valid: dict[str, dict[int, Trial]] = {policy: {} for policy in self.policies}
        for trial in results.trials:
            if trial.valid:
                self._valid[trial.policy][trial.repeat] = trial

    def trials(self, policy: str) -> list[Trial]:
        """Its valid trials that have a valid partner; or, if none has, all its valid trials."""
        partners = self.policies[1:] if policy == self.baseline else [self.baseline]
        valid = [trial for _, trial in sorted(self._valid[policy].items())]
        paired = [t for t in valid if any(t.repeat in self._valid[other] for other in partners)]
        return paired or valid

    def first_trials(self) -> dict[str, Trial]:
        """One trial of each policy that has any, for views that cannot pool repeats."""
        return {policy: trials[0] for policy in self.policies if (trials := self.trials(policy))}

    def mean(self, policy: str, measure: Measure) -> float | None:
        values = [value for value in map(measure, self.trials(policy)) if value is not None]
        return fmean(values) if values else None

    def estimate(self, policy: str, measure: Measure) -> Estimate | None:
        mean = self.mean(policy, measure)
        if mean is None:
            return None
        if policy == self.baseline:
            return Estimate(mean)
        return Estimate(mean, self.change(policy, measure, against=self.baseline))

    def change(self, policy: str, measure: Measure, *, against: str) -> Change | None:
        partners = self._valid[against]
        return _change(
            [
                (measure(partners[trial.repeat]), measure(trial))
                for trial in self.trials(policy)
                if trial.repeat in partners
            ]
        )

    def change_within(self, policy: str, measure: Measure, *, against: Measure) -> Change | None:
        """One figure of each trial against another of the same trial, such as the model's."""
        return _change([(against(trial), measure(trial)) for trial in self.trials(policy)])


def _change(pairs: Sequence[tuple[float | None, float | None]]) -> Change | None:
    return paired_change([(a, b) for a, b in pairs if a is not None and b is not None])
