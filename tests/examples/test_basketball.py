"""The basketball example, on a made-up season in the layout of the real files."""

import csv
import importlib
import json
import random
import runpy
import sys
import tarfile

import numpy as np
import pytest
from click.testing import CliRunner
from support.fit_logs import EXAMPLES

from jointrank import Scanner
from jointrank.errors import BadInput
from jointrank.service.cli import main

FOLDER = EXAMPLES / "basketball"
MODULES = ("plays", "boxes", "convert", "props", "backtest", "game", "ratings", "game_backtest")
COLUMNS = ["EVENTNUM", "EVENTMSGTYPE", "PERIOD", "PCTIMESTRING", "PERSON1TYPE"]
COLUMNS += ["PLAYER1_NAME", "PLAYER2_NAME"]
ROSTERS = {"Red Foxes": ["Ana Ilić", "Bo Li"], "Owls": ["Cy O'Day", "Di Roe Jr."]}
FULL = {team: [*names, *(f"{team} {x}" for x in "uvwx")] for team, names in ROSTERS.items()}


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


def made_up_rows(dice, teams, rosters=ROSTERS):
    for number in range(160):
        period, left = divmod(18 * number + 9, 720)
        side = number % 2
        shooter, mate = dice.sample(rosters[teams[side]], 2)
        when = period + 1, "{}:{:02}".format(*divmod(720 - left, 60))
        if dice.random() < 0.5:
            yield 2 * number, 1, *when, 4 + side, shooter, dice.choice([mate, ""]), "Layup"
        else:
            yield 2 * number, 2, *when, 4 + side, shooter, "", "MISS"
            yield 2 * number + 1, 4, *when, 5 - side, dice.choice(rosters[teams[1 - side]]), "", ""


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
    fit = script.fit
    monkeypatch.setattr(
        script,
        "fit",
        lambda moves, *rest: latest.append(moves[-1]["run"][:10]) or fit(moves, *rest),
    )
    run(script.main, season, "--from=2024-01-07", "--paths=100")
    assert latest == ["2024-01-06", "2024-01-07"]


@pytest.fixture(scope="module")
def full_season(tmp_path_factory):
    """Six a side, which is enough for the model."""
    folder, dice = tmp_path_factory.mktemp("full"), random.Random(2)
    for day in range(1, 11):
        teams = list(FULL)[:: 1 if day % 2 else -1]
        write_game(folder, day, *teams, made_up_rows(dice, teams, FULL))
    return folder


@pytest.fixture(scope="module")
def means(example, cpu_engine):
    """Give the mean of each measure of the model, at some inputs."""
    board = example["game"].board | {"paths": 4000, "combinations": []}
    with Scanner(board, engine=cpu_engine) as scanner:
        usual = {item["id"]: item["value"] for item in scanner.board()["inputs"]}

        def at(inputs):
            scanner.apply({"inputs": usual | inputs})
            table = scanner.samples()
            return {name: np.mean(table[name].to_numpy()) for name in table.column_names}

        yield at


def test_a_box_score_has_minutes_from_substitutions(example, tmp_path):
    rows = [
        (1, 1, 1, "11:00", 4, "Ana Ilić", "Bo Li", "3PT Jump Shot"),
        (2, 6, 1, "9:00", 5, "Cy O'Day", "Bo Li", "S.FOUL"),
        (3, 8, 1, "8:00", 4, "Ana Ilić", "Eve Ng", "SUB"),
        (4, 8, 1, "1:00", 4, "Bo Li", "Ana Ilić", "SUB"),
        (5, 1, 5, "0:00", 5, "Cy O'Day", "", "Layup"),
    ]
    write_game(tmp_path, 1, "Red Foxes", "Owls", rows)
    [box] = example["boxes"].read_boxes(tmp_path)
    assert box.so_far("seconds") == {"ana_ilic": 300, "bo_li": 660, "cy_oday": 1020, "eve_ng": 480}
    assert (box.score(16), box.score(), box.so_far("fouls")["cy_oday"]) == ((3, 0), (3, 2), 1)


def test_the_model_plays_a_likely_game(means):
    game = means({})
    points = sum(mean for name, mean in game.items() if name.endswith(".points"))
    assert 200 < game["total"] < 235 and points == pytest.approx(game["total"])
    assert game["total.first_half"] == pytest.approx(game["total"] / 2, abs=2)
    assert 0.035 < game["overtime"] < 0.065
    assert means({"nikola_jokic": "out"})["lead"] < game["lead"] - 1


def test_the_model_starts_from_the_game_so_far(means):
    state = {"clock": 2160, "home.half_time": 60, "away.half_time": 50, "nikola_jokic.points": 20}
    close, rout = (means(state | {"home.score": 90, "away.score": n}) for n in (88, 58))
    assert (close["lead.first_half"], close["total.first_half"]) == (10, 110)
    assert 20 < rout["nikola_jokic.points"] < 22 and close["nikola_jokic.points"] > 25
    for gone in ({"nikola_jokic.minutes": 0}, {"nikola_jokic.fouls": 6}):
        assert means(state | gone)["nikola_jokic.points"] == 20
    ended = means({"clock": 2880, "home.score": 101, "away.score": 99})
    assert (ended["lead"], ended["overtime"]) == (2, 0)
    assert means({"clock": 2880})["overtime"] == 1
    last_shot = means({"clock": 2873, "ball": 1, "home.score": 99, "away.score": 100})
    assert -1 < last_shot["lead"] < 0
    with pytest.raises(BadInput):
        means({"nikola_jokic.minutes": 60})


def test_the_ratings_read_earlier_days_alone(example, full_season, tmp_path, monkeypatch):
    ratings, out = example["ratings"], tmp_path / "matchup.json"
    run(ratings.main, full_season, "owls", "red foxes", "--date=2024-01-06", "--out", out)
    whole = ratings.Ratings(example["boxes"].read_boxes(full_season))
    fitted = whole.matchup("owls", "red_foxes", "2024-01-06")
    assert json.loads(out.read_text()).items() >= fitted.items()
    assert fitted != whole.matchup("owls", "red_foxes", "2024-01-07")
    monkeypatch.setenv("MATCHUP", str(out))
    game = runpy.run_path(str(FOLDER / "game.py"))["path"](np.random.default_rng(0))
    assert game["points"]["ana_ilic"] > 0 and game["points"]["owls_11"] == 0


def test_raking_keeps_dependence_and_takes_the_given_singles(example):
    script, turns = example["game_backtest"], np.arange(4000)
    a, b = (script.Leg("", "", turns % n == 0, 0.6, True) for n in (2, 5))
    apart, alike, opposed = script.chances_of_patterns([(a, b), (a, a), (a, a._replace(won=False))])
    assert (apart, alike, opposed) == pytest.approx((0.36, 0.6, 0), abs=0.002)


def test_the_models_back_test_scores_before_the_game_and_in_play(example, full_season):
    words = ("--from=2024-01-07", "--paths=300", "--live-paths=300")
    text = run(example["game_backtest"].main, full_season, *words)
    assert text.startswith("2 games")
    for part in ("Gaussian copula", "team-mates", "three quarters", "overtime"):
        assert part in text
