"""The scores of one recording: the output of the back end, and the input of the decision."""

from dataclasses import dataclass

from eigenvox.engine.arrays import Floats


@dataclass(frozen=True, eq=False)
class LanguageLogLikelihoods:
    """Log-likelihoods of the L languages in `codes`, followed by that of the unknown language."""

    codes: tuple[str, ...]
    recording: Floats  # [L + 1]
    windows: Floats  # [windows, L + 1]
    window_seconds: Floats  # [windows]: the speech duration that each window represents
    spans: Floats  # [spans, L + 1]: the subdivisions of all windows, in time order
    span_seconds: Floats  # [spans]
    suffixes: Floats  # [suffixes, L + 1]: row i is all speech after span i, for each span that could end a prompt
