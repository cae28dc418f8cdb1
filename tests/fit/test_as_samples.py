"""`jointrank fit --as-samples`: the log's own runs are the board's paths."""

import csv
import json
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.fit_logs import SYNTHETIC
from support.service_rig import Rig

from jointrank import Client, Scanner
from jointrank.fit.api import add_lines, fit_log
from jointrank.service.cli import main

GAMES, TICKETS, ODDS = (SYNTHETIC / name for name in ("games.jsonl.gz", "tickets.csv", "odds.csv"))
LIKE = {
    "seed": 5,
    "conditions": [
        {"id": "slow", "of": "clock", "over": 60},
        {"id": "network", "of": "Network.events", "min": 1, "needs": ["Network"]},
        {"id": "waited", "of": "activity.Waiting", "min": 1},
    ],
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JOINTRANK_ENGINE", "cpu")
    Path("boards").mkdir()


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def tickets_that_hold():
    cases = defaultdict(list)
    for case, *event in list(csv.reader(TICKETS.read_text().splitlines()))[1:]:
        cases[case].append(event)
    for events in cases.values():
        activities, resources, times = zip(*events, strict=True)
        took = datetime.fromisoformat(times[-1]) - datetime.fromisoformat(times[0])
        yield {
            "slow": took > timedelta(hours=60),
            "network": "Network" in resources,
            "waited": "Waiting" in activities,
        }


def test_it_ranks_by_the_logs_own_counts(cpu_engine):
    Path("like.json").write_text(json.dumps(LIKE))
    said = run("fit", TICKETS, "--as-samples", "--like", "like.json", "--out", "boards/b.json")
    assert "'seed'" in said.stderr
    assert json.loads(Path("boards/b.json").read_text())["samples"] == "b.samples.parquet"
    answer = Scanner("boards/b.json", engine=cpu_engine).ranking(by="probability")
    tickets = list(tickets_that_hold())
    assert (answer.paths, len(answer.results)) == (400, 4)
    for result in answer.results:
        assert result.hits == sum(all(map(held.get, result.conditions)) for held in tickets)
    in_python = Scanner(fit_log(TICKETS, as_samples=True, like=LIKE), engine=cpu_engine)
    assert in_python.ranking(by="probability").hash == answer.hash


def test_it_takes_lines_and_can_be_a_template(cpu_engine):
    run("fit", GAMES, "--as-samples", "--out", "boards/b.json")
    run("lines", "boards/b.json", ODDS)
    run("lines", "boards/b.json", ODDS, "--out", "c.json")
    add_lines(fit_log(GAMES, as_samples=True), ODDS).save("d.json")
    boards = [
        Scanner(name, engine=cpu_engine).board() for name in ("boards/b.json", "c.json", "d.json")
    ]
    assert boards[0] == boards[1] == boards[2]
    assert sum("odds" in condition for condition in boards[0]["conditions"]) == 7
    model = fit_log(GAMES, like="c.json", effects=False, check=False, engine=cpu_engine)
    assert (model["conditions"], "samples" in model) == (boards[0]["conditions"], False)


def test_a_served_one_takes_lines(tmp_path, cpu_engine):
    with Rig(tmp_path / "boards", cpu_engine) as server, Client(server.url) as client:
        client.put("games", fit_log(GAMES, as_samples=True))
        run("lines", "games", ODDS, "--url", server.url, "--out", "b.json")
        served = client.board("games")
    assert served == json.loads(Path("b.json").read_text())
    assert sum("odds" in condition for condition in served["conditions"]) == 7


def test_the_table_never_replaces_the_log():
    Path("b.samples.parquet").write_bytes(TICKETS.read_bytes())
    said = run("fit", "b.samples.parquet", "--as-samples", "--out", "b.json", status=1)
    assert "is the file being read" in said.stderr
