"""Boards that start in the middle of a game."""

import pytest
from support.small_board import move, small_board

from jointrank import BadInput, Scanner

GAME = {
    "paths": 400,
    "steps": 400,
    "horizon": 8,
    "overtime": 2,
    "start": {"phase": "play"},
    "inputs": [{"id": "ann"}, {"id": "bob"}, {"id": "cat"}],
    "moves": [
        move(by="ann", shift=1, time=1, credit={"ann.points": 1}),
        move(by="bob", shift=-1, time=1, credit={"bob.points": 1}),
    ],
    "conditions": [
        {"id": "wins", "of": "level", "over": 0},
        {"id": "tie", "of": "level", "min": 0, "max": 0},
        {"id": "ann_3", "of": "ann.points", "over": 2.5},
        {"id": "bob_3", "of": "bob.points", "over": 2.5},
    ],
    "combinations": [{"size": 1}],
}


def from_start(engine, **start):
    """The chances of a win and a tie, and the clock at the earliest and the latest end."""
    with Scanner(GAME, engine=engine) as scanner:
        scanner.ranking()
        scanner.apply({"start": start})
        wins, tie = scanner.query([["wins"], ["tie"]]).results
        (clock,) = scanner.distributions(of="clock").distributions
    return wins.probability, tie.probability, clock.min, clock.max


@pytest.mark.parametrize(("clock", "end"), [(9, 10), (13, 14)])
def test_a_clock_in_overtime_plays_to_the_end_of_it(engine, clock, end):
    wins, tie, earliest, latest = from_start(engine, clock=clock, level=1)
    assert wins == pytest.approx(0.75, abs=0.07)  # a half at once, and half of the ties
    assert (tie, earliest) == (0, end) and latest > end


@pytest.mark.parametrize("clock", [8, 10])
def test_a_lead_at_the_end_of_any_period_has_won(engine, clock):
    assert from_start(engine, clock=clock, level=1) == (1, 0, clock, clock)


def test_a_first_half_may_end_in_a_tie(engine):
    _, tie, earliest, latest = from_start(engine, horizon=4)
    assert tie == pytest.approx(6 / 16, abs=0.08) and earliest == latest == 4
    assert from_start(engine, horizon=4, clock=5, level=0)[1:] == (1, 5, 5)


@pytest.mark.parametrize("horizon", [8, 10])
def test_overtime_follows_the_boards_own_horizon_and_later_ones(engine, horizon):
    _, tie, earliest, latest = from_start(engine, horizon=horizon)
    assert (tie, earliest) == (0, horizon) and latest > horizon


def test_basketball_in_overtime_and_at_half_time(cpu_engine):
    with Scanner("basketball", engine=cpu_engine) as game:
        overtime = {"start": {"clock": 2900, "level": 2}}
        assert 0.6 < game.query([["denver_wins"]], event=overtime).results[0].probability < 0.8
        tie = {"legs": [{"of": "level", "min": 0, "max": 0}]}
        half = {"basketball": {"start": {"horizon": 1440}}}
        assert 0.02 < game.tickets([tie], events=half).results[0].price < 0.05


def test_the_bets_on_a_player_who_has_played_stand(engine):
    so_far = {"counters": {"ann.points": 3, "bob.points": 0}}
    doubtful = [{"value": 1, "chance": 0.5}, {"value": "out", "chance": 0.5}]
    with Scanner(GAME | {"start": GAME["start"] | so_far}, engine=engine) as scanner:
        followups = {tuple(each.out): each for each in scanner.cascade().followups}
        assert ["ann_3"] in [result.conditions for result in followups["ann",].results]
        assert ["bob_3"] not in [result.conditions for result in followups["bob",].results]
        scanner.apply({"inputs": {"ann": "out", "bob": doubtful}})
        ann, bob = scanner.query([["ann_3"], ["bob_3"]]).results
        assert (ann.probability, ann.stands, bob.stands) == (1, 1, 0.5)
        assert scanner.tickets([{"legs": ["ann_3"]}]).results[0].price == 1
        (points,) = scanner.distributions(inputs=["ann"]).distributions
        assert (points.stands, points.max) == (1, 3)  # she scores no more
        scanner.apply({"start": {"counters": {"ann.points": 0}}})
        assert scanner.query([["ann_3"]]).results[0].void


@pytest.mark.parametrize("field", ["clock", "horizon"])
def test_a_clock_is_refused_where_no_move_takes_time(cpu_engine, field):
    timeless = small_board(moves=small_board()["moves"][:2])
    with pytest.raises(BadInput, match=f"start.{field}: no move takes time"):
        Scanner(timeless | {"start": {"phase": "play", field: 89}}, engine=cpu_engine)
    with Scanner(timeless, engine=cpu_engine) as scanner:
        with pytest.raises(BadInput, match=f"start.{field}: no move takes time"):
            scanner.apply({"start": {field: 89, "level": 1}})
        assert scanner.apply({"start": {"clock": 0, "level": 1}}).version == 2
