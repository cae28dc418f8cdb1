"""A football match on a clock, from any minute and score, with a first half and scorers."""

HALVES = [(45.0, 0.45), (90.0, 0.55)]  # the minute at which each ends, and its share of the goals
EXPECTED = {"home": 1.5, "away": 1.0}  # goals in a whole match
KANE, SAKA, MBAPPE = 0.4, 0.2, 0.45  # each scorer's share of his side's goals
PLAYING = {"kane": True, "saka": True, "mbappe": True}
GOALS = {"home": 0, "away": 0, "kane": 0, "saka": 0, "mbappe": 0}
NIL = {"home": 0, "away": 0}


def path(
    random,
    xg=EXPECTED,
    chase=1.2,  # how much faster a side scores while it trails
    minute=0.0,
    goals=GOALS,  # so far
    late_goals=NIL,  # how many of those came in the second half
    present=PLAYING,  # a scorer who is out leaves his goals to the rest of his side
):
    clock, home, away = minute, goals["home"], goals["away"]
    home_late, away_late = late_goals["home"], late_goals["away"]
    kane, saka, mbappe = goals["kane"], goals["saka"], goals["mbappe"]
    for end, share in HALVES:
        while clock < end:
            home_rate = xg["home"] * share / 45 * (chase if home < away else 1.0)
            away_rate = xg["away"] * share / 45 * (chase if away < home else 1.0)
            clock = min(clock + random.exponential(1 / (home_rate + away_rate)), end)
            if clock == end:
                break
            scorer = random.random()
            if random.random() * (home_rate + away_rate) < home_rate:
                home += 1
                home_late += clock > 45
                kane += present["kane"] and scorer < KANE
                saka += present["saka"] and scorer > 1 - SAKA
            else:
                away += 1
                away_late += clock > 45
                mbappe += present["mbappe"] and scorer < MBAPPE
    return {
        "goals": {"home": home, "away": away, "kane": kane, "saka": saka, "mbappe": mbappe},
        "lead": home - away,
        "half_time_lead": (home - home_late) - (away - away_late),
        "first_half_goals": home + away - home_late - away_late,
    }


TOTAL = ["home.goals", "away.goals"]
board = {
    "model": path,
    "paths": 100_000,
    "conditions": [
        {"id": "home_win", "of": "lead", "min": 1},
        {"id": "draw", "of": "lead", "min": 0, "max": 0},
        {"id": "away_win", "of": "lead", "max": -1},
        {"id": "home_at_half_time", "of": "half_time_lead", "min": 1},
        {"id": "away_at_half_time", "of": "half_time_lead", "max": -1},
        {"id": "first_half_goal", "of": "first_half_goals", "min": 1},
        *({"id": f"over_{line}", "of": TOTAL, "over": line} for line in (1.5, 2.5, 3.5)),
        *({"id": f"{name}_scores", "of": f"{name}.goals", "min": 1} for name in GOALS),
    ],
    "combinations": [{"size": 2}, {"size": 3}],
}
