"""The basketball example, on a made-up season in the layout of the real files."""

import csv
import importlib
import json
import random
import sys
import tarfile

import numpy as np
import pytest
from click.testing import CliRunner
from support.fit_logs import EXAMPLES

from jointrank import Scanner
from jointrank.service.cli import main

FOLDER = EXAMPLES / "basketball"
MODULES = ("plays", "convert", "props", "backtest")
COLUMNS = ["EVENTNUM", "EVENTMSGTYPE", "PERIOD", "PCTIMESTRING", "PERSON1TYPE"]
COLUMNS += ["PLAYER1_NAME", "PLAYER2_NAME"]
ROSTERS = {"Red Foxes": ["Ana Ilić", "Bo Li"], "Owls": ["Cy O'Day", "Di Roe Jr."]}


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        yield {name: importlib.import_module(name) for name in MODULES}
    for name in MODULES:
        del sys.modules[name]


def write_game(folder, day, home, away, rows):
    """A row is the seven `COLUMNS` and then its description."""
    info = {"date": f"2024-01-{day:02}", "homeTeam": {"name": home}, "awayTeam": {"name": away}}
    (folder / f"{day}.json").write_text(json.dumps(info))
    with (folder / f"{day}.csv").open("w", encoding="utf-8", newline="") as file:
        header = [*COLUMNS, "HOMEDESCRIPTION", "VISITORDESCRIPTION"]
        csv.writer(file).writerows([header, *([*row, row[-1]] for row in rows)])


def made_up_rows(dice, teams):
    for number in range(160):
        period, left = divmod(18 * number + 9, 720)
        side = number % 2
        shooter, mate = dice.sample(ROSTERS[teams[side]], 2)
        when = period + 1, "{}:{:02}".format(*divmod(720 - left, 60))
        if dice.random() < 0.5:
            yield 2 * number, 1, *when, 4 + side, shooter, dice.choice([mate, ""]), "Layup"
        else:
            yield 2 * number, 2, *when, 4 + side, shooter, "", "MISS"
            yield 2 * number + 1, 4, *when, 5 - side, dice.choice(ROSTERS[teams[1 - side]]), "", ""


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    folder, dice = tmp_path_factory.mktemp("season"), random.Random(1)
    for day in range(1, 11):
        teams = list(ROSTERS)[:: 1 if day % 2 else -1]
        write_game(folder, day, *teams, made_up_rows(dice, teams))
    with tarfile.open(folder / "season.tar.xz", "w:xz") as archive:
        for path in sorted(folder.glob("[0-9]*")):
            archive.add(path, f"games/{path.name}")
    return folder / "season.tar.xz"


@pytest.fixture
def odds(tmp_path):
    """The Odds API's columns, for the game of 9 January. The last pair came after tip-off."""
    head = "outcomes_description,bookmakers.markets.key,outcomes_point,outcomes_name,outcomes_price"
    text = f"{head},bookmakers.key,home_team,commence_time,bookmakers.markets.last_update\n"
    for offer, hour in [
        ("Ana Ilic,player_points,39.5", "00"),
        ("Ana Ilic,player_rebounds,19.5", "00"),
        ("Di Roe,player_assists,9.5", "00"),
        ("Ed Out,player_points,9.5", "00"),
        ("Ana Ilic,player_points,0.5", "02"),
    ]:
        rest = f"draftkings,Fen Red Foxes,2024-01-10T01:00:00Z,2024-01-10T{hour}:00:00Z"
        text += f"{offer},Over,-150,{rest}\n{offer},Under,150,{rest}\n"
    (tmp_path / "odds").mkdir()
    (tmp_path / "odds" / "day.csv").write_text(text)
    return tmp_path / "odds"


def run(command, *words):
    result = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_play_by_play_becomes_moves(example, tmp_path):
    rows = [
        (7, 1, 1, "11:40", 4, "Ana Ilić", "Bo Li", "3PT Jump Shot"),
        (5, 3, 1, "11:40", 4, "Ana Ilić", "", "Free Throw 1 of 1"),
        (5, 3, 1, "11:40", 4, "Ana Ilić", "", "Free Throw 1 of 1"),
        (8, 3, 1, "11:30", 5, "Cy O'Day", "", "Free Throw 1 of 2"),
        (9, 3, 1, "11:30", 5, "Cy O'Day", "", "MISS Free Throw 2 of 2"),
        (10, 4, 1, "11:27", 4, "Bo Li", "", "REBOUND"),
    ]
    write_game(tmp_path, 1, "Red Foxes", "Owls", rows)
    games = example["plays"].read_season(tmp_path)
    moves = example["convert"].matchup_moves(games, "owls", "red_foxes")  # the return game
    assert [(m["phase"], m["by"], m["time"], m.get("shift", 0), m["next"]) for m in moves] == [
        ("home_ball", "cy_oday", 10, 1, "away_rebound"),
        ("away_ball", "ana_ilic", 20, -4, "away_basket_ana_ilic"),
        ("away_basket_ana_ilic", "bo_li", 0, 0, "home_ball"),
        ("away_rebound", "bo_li", 3, 0, "home_ball"),
    ]
    box = games[0].box_score()
    assert (box["ana_ilic.points"], box["ana_ilic.threes"], box["bo_li.assists"]) == (4, 1, 1)


def test_raw_files_give_a_board_that_ranks(example, season, odds, tmp_path, cpu_engine):
    log, board = tmp_path / "log.jsonl", tmp_path / "board.json"
    run(example["convert"].main, season, "Fen Red Foxes", "owls", "--date=2024-01-09", "--out", log)
    assert "2024-01-08" in log.read_text()
    assert "2024-01-09" not in log.read_text()
    run(main, "fit", log, "--like", FOLDER / "template.json", "--engine=cpu", "--out", board)
    run(main, "lines", board, odds / "day.csv")
    with Scanner(board, engine=cpu_engine) as scanner:
        answer = scanner.query([["home_wins"], ["away_wins"], ["di_roe_jr_assists_over_9.5"]])
    home, away, assists = (price.probability for price in answer.results)
    assert (answer.cut_short, home + away) == (0, pytest.approx(1))
    assert 0.2 < assists < 0.8


def test_the_back_test_scores_lines_from_before_tip_off(example, season, odds):
    games = example["plays"].read_season(season)
    [props] = example["props"].all_props(odds, games)["draftkings"].values()
    assert props[0] == ("Ana Ilic", "points", 39.5, pytest.approx(0.6))
    text = run(example["backtest"].main, season, "--odds", odds, "--from=2024-01-09", "--paths=500")
    counts = {line.split()[0]: line.split()[1] for line in text.splitlines() if "  board " in line}
    assert counts == {"singles": "3", "pairs": "1"}
    assert "Left out: 1 lines" in text and "Gaussian copula" in text


def test_the_copula_has_the_known_orthant_chances(example):
    for size, exact in ((2, 1 / 3), (3, 1 / 4)):  # at a correlation of a half
        correlation = (np.eye(size) + 1)[None] / 2
        orthant = example["backtest"].pattern_table.__globals__["orthant"]
        assert orthant(np.full((1, size), 0.5), correlation) == pytest.approx([exact], abs=1e-3)


def test_the_back_test_fits_on_earlier_days_alone(example, season, monkeypatch):
    script, latest = example["backtest"], []
    fit_board = script.fit_board
    monkeypatch.setattr(
        script, "fit_board", lambda t, *rest: latest.append(t.runs[-1][:10]) or fit_board(t, *rest)
    )
    run(script.main, season, "--from=2024-01-07", "--paths=100")
    assert latest == ["2024-01-06", "2024-01-07"]
