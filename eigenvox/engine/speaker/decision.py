"""Bayes decisions on log-likelihood ratios (LLRs), which are natural logarithms throughout."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from eigenvox.engine.arrays import Floats

type Decision = Literal["accept", "reject", "inconclusive"]

MAX_COST = 1e12  # its inverse is the minimum cost


@dataclass(frozen=True)
class Costs:
    """The operating point of a decision: the target prior, the two error costs and the site's margin."""

    prior: float = 0.5
    cost_miss: float = 1
    cost_false_accept: float = 99
    margin: float = 0.0  # in LLR units; see `eigenvox.engine.speaker.margin`

    @property
    def threshold(self) -> float:
        """The lowest LLR that is accepted: the Bayes threshold plus `margin`."""
        return math.log(self.cost_false_accept) - math.log(self.cost_miss) - _compute_logit(self.prior) + self.margin

    @property
    def posterior_threshold(self) -> float:
        """The posterior probability at `threshold`."""
        return 1 / (1 + self.cost_miss / self.cost_false_accept)

    def with_margin(self, margin: float) -> Self:
        return replace(self, margin=margin)

    def compute_posterior(self, llr: float) -> float:
        """Return the posterior probability of the target speaker, from `llr` minus `margin`."""
        return math.exp(-np.logaddexp(0, self.margin - llr - _compute_logit(self.prior)))

    def decide(self, llr: float) -> Decision:
        """Accept at or above `threshold`, reject below both `threshold` and 0, and otherwise be inconclusive."""
        if llr >= self.threshold:
            return "accept"
        return "reject" if llr < 0 else "inconclusive"


def compute_gallery_posteriors(llrs: Floats, gallery_size: int, prior: float) -> Floats:
    """Return the posterior [N] that each candidate is the caller, from `llrs` [N] with the margins subtracted.

    `prior` is the probability that the caller is enrolled, divided equally among `gallery_size` speakers. Speakers
    outside `llrs` count as having zero likelihood. The remainder to 1 is the posterior of an out-of-set caller.
    """
    log_odds = np.asarray(llrs, np.float64) + _compute_logit(prior) - math.log(max(gallery_size, 1))
    posteriors: Floats = np.exp(log_odds - np.logaddexp.reduce(log_odds, initial=0))
    return posteriors


def get_unidentified_reason(posteriors: Floats, costs: Costs) -> Literal["ambiguous", "unsure", "no_match"] | None:
    """Return why no speaker is identified from `posteriors` [N] in descending order, or None if the first is.

    The reason is `no_match` only if an out-of-set caller is more probable than all candidates together.
    """
    in_set_posterior = posteriors.sum()
    if posteriors[0] >= costs.posterior_threshold:
        return None
    if in_set_posterior >= costs.posterior_threshold:
        return "ambiguous"
    return "unsure" if in_set_posterior >= 0.5 else "no_match"


def _compute_logit(probability: float) -> float:
    return math.log(probability) - math.log1p(-probability)
