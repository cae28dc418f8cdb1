"""Check the replay of versions that an older arithmetic answered."""

import json


def replayed_hits(output):
    """Each version's hits, from `replay --all --json`, which must have compared no hash."""
    lines = output.splitlines()
    answers = [json.loads(line) for line in lines if line.startswith("{")]
    verdicts = [line for line in lines if not line.startswith("{")]
    assert len(verdicts) == len(answers)
    assert all("cannot be compared" in line and "an older arithmetic" in line for line in verdicts)
    return [sum(result["hits"] for result in answer["results"]) for answer in answers]


DICE_HITS = [564, 609, 327, 609, 703, 1490]
"""What release 0.1.0 counted for the six versions of `dice` in the stored fixtures."""
