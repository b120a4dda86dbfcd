"""Discounts a recorded prompt at the start of a call, so that the caller's language decides.

If a prompt in language p is followed by a caller in language l, then

    P(speech | l) = P(prompt | p) P(suffix | l) = P(speech | p) P(suffix | l) / P(suffix | p)

Each language's likelihood becomes a mixture of this and its likelihood without a prompt. A suffix that is weak evidence
against p therefore gives the fallback, and one that is strong evidence gives the caller's language.
"""

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.language.log_likelihoods import LanguageLogLikelihoods

MAX_PROMPT_SECONDS = 30  # of speech


def score_caller_after_prompt(
    log_likelihoods: LanguageLogLikelihoods, prompt_language: str | None, candidate_count: int
) -> Floats | None:
    """Return the log-likelihoods [L + 1] of the caller's language, or None if the speech has no possible prompt.

    A possible prompt is an opening in `prompt_language` that is followed by speech more like another language.
    Its prior is 1 / `candidate_count` for each language, so more candidates do not make a change more probable.
    """
    if prompt_language not in log_likelihoods.codes or len(log_likelihoods.spans) < 2:
        return None
    column = log_likelihoods.codes.index(prompt_language)
    # Row i assumes that the language changes after span i.
    prefix_sums = np.cumsum(log_likelihoods.spans, axis=0)[:-1]
    suffix_sums = log_likelihoods.spans.sum(axis=0) - prefix_sums
    change_index = int((prefix_sums[:, column] + np.delete(suffix_sums, column, axis=1).max(axis=1)).argmax())
    if change_index >= len(log_likelihoods.suffixes):
        return None
    prefix, suffix = prefix_sums[change_index], log_likelihoods.suffixes[change_index]
    caller_column = suffix.argmax()
    if prefix[column] <= prefix[caller_column]:
        return None
    recording = log_likelihoods.recording
    scores: Floats = np.logaddexp(recording, recording[column] - np.log(candidate_count) + suffix - suffix[column])
    return scores
