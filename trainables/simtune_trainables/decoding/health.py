"""Notice an adaptive policy that has stopped making decisions."""

from collections.abc import Sequence
from typing import Any

from simtune_trainables.decoding.translation import Translation
from simtune_trainables.policies.base import Policy

_NEARLY_ALL = 0.98


def degenerate(policy: Policy[Any], translations: Sequence[Translation]) -> str | None:
    """What is wrong with how the policy waited, if anything is."""
    # In a sentence that is over by the first possible write, the policy had no choice.
    paths = [
        (t.piece_delays, t.source_pieces)
        for t in translations
        if t.piece_delays and t.source_pieces and t.source_pieces - 1 > policy.hastiest_delay(1)
    ]
    if not (policy.settings.adaptive and paths):
        return None
    if sum(delays[0] >= length - 1 for delays, length in paths) >= _NEARLY_ALL * len(paths):
        return "always waits for the whole sentence; raise its latency weight, or lower its δ or L"
    hasty = [
        delay <= policy.hastiest_delay(position)
        for delays, length in paths
        for position, delay in enumerate(delays, 1)
        if policy.hastiest_delay(position) < length
    ]
    if sum(hasty) >= _NEARLY_ALL * len(hasty):
        return "never chooses to wait; lower its latency weight, raise its δ, or train for longer"
    return None
