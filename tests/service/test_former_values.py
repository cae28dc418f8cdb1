"""The value that an input had before it went out."""

import pytest
from support.small_board import bent

pytestmark = pytest.mark.slow

PATH = "/v1/boards/small"


def test_it_is_kept_through_events_snapshots_a_restart_and_a_put(serve):
    def after(server, *values):
        for value in values:
            server.post(f"{PATH}/events", json={"inputs": {"ann": value}}).raise_for_status()
        return server.get(PATH).json()["inputs"][0]

    with serve(snapshot_every=2) as server:
        server.put(PATH, json=bent("inputs.0.value", 0.8)).raise_for_status()
        assert after(server, "out") == {"id": "ann", "value": "out", "was": 0.8}
        assert after(server, 1, "out") == {"id": "ann", "value": "out"}
        assert after(server, 3, "out", "out", "out")["was"] == 3
    with serve(snapshot_every=2) as server:
        assert after(server, "out")["was"] == 3
        server.put(PATH, json=server.get(PATH).json()).raise_for_status()
        assert after(server, "out")["was"] == 3
        assert after(server, 2) == {"id": "ann", "value": 2}
