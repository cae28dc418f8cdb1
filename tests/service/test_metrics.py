"""Requests are counted many at a time, which a scrape must not be able to tell."""

import pytest

from jointrank.service.metrics import DEVICE, Metrics, Stopwatch


@pytest.mark.parametrize("rounds", [1, 32, 100])
def test_every_request_is_counted_once_in_each_stage_that_it_reached(rounds):
    metrics = Metrics()
    for seconds in [0.0, 20 / 1e6, 21 / 1e6, 99.0] * rounds:
        watch = Stopwatch()
        watch.spent[DEVICE] = seconds
        metrics.record("query", watch)
    assert metrics.seconds_in(DEVICE) == pytest.approx(99.000041 * rounds)
    for _ in range(2):
        found = {
            (sample.name.removeprefix("jointrank_"), *sample.labels.values()): sample.value
            for family in metrics.collect()
            for sample in family.samples
        }
        bounds = ("1e-05", "2e-05", "3.5e-05", "10.0", "+Inf")
        buckets = [found["stage_seconds_bucket", "device", bound] for bound in bounds]
        assert buckets == [rounds * count for count in (0, 1, 2, 2, 3)]
        assert found["stage_seconds_sum", "device"] == pytest.approx(99.000041 * rounds)
        assert found["stage_seconds_count", "store"] == 0
        assert found["request_seconds_count", "query"] == 4 * rounds
