"""An NBA game, possession by possession, from any time and score.

Arrays are by [side, player], and side 0 is at home. `ratings.py` fits the inputs' defaults.
"""

import json
import os
from math import exp
from pathlib import Path

import numpy as np

MATCHUP = Path(os.getenv("MATCHUP", Path(__file__).with_name("matchup.json")))
FITTED = json.loads(MATCHUP.read_text(encoding="utf-8"))
STATS = ["points", "rebounds", "assists", "threes", "fouls"]
NONE_YET, NIL = dict.fromkeys(FITTED["minutes"], 0), {"home": 0, "away": 0}
HALF, REGULATION, OVERTIME, STINT = 1440.0, 2880.0, 300.0, 180.0  # seconds

# How far a coach favours his starters in each three minutes, and then in overtime.
ROTATION = [4.5, 4, -1, -5.5, -5.5, -3, 1, 2.5, 4.5, 4, -1, -4.5, -4.5, -1, 3, 3.5, 3.5]
INJURY = 0.024  # the chance that a player loses part of his night
# Spreads from night to night: of a player's part in everything, of how often he shoots from far
# out, of how much better one side shoots than the other, and of the pace.
ENERGY, RANGE, EDGE, TEMPO = 0.08, 0.25, 0.03, 0.015
STRAIN = 0.3  # how accuracy falls as players take more than their usual share of the shots
EASE, NERVES = 0.002, 0.1  # how it falls with each point of a lead, and with any lead at the end
# A possession's length after an own rebound, and in each quarter and overtime of an open game.
SECOND_CHANCE, QUARTERS = 0.35, [1.01, 1.01, 0.97, 1.1, 1.1]


def by_side(values):
    return np.array(list(values.values())).reshape(2, -1)


def rout(lead, left):
    """The chance that the coaches have emptied their benches."""
    return 1 / (1 + exp((10.5 + 1.75 * left / 60 - abs(lead)) / 3))


def five(shares):
    """Make shares of the game add up to five players. Those in the middle give or take most."""
    room = shares * (1 - shares)
    return np.clip(shares + room * (5 - shares.sum()) / (room.sum() + 1e-9), 0, 0.9)


def plan(random, usual, change):
    """Tonight's shares of the game, how they swing with the rotation, and those in a rout."""
    shares = np.clip(usual + change * np.sqrt(usual * (1 - usual)), 0.01 * usual, 0.9)
    shares = five(shares * np.minimum(random.random(len(usual)) / INJURY, 1))
    room = shares * (1 - shares)
    swing = room * (shares - room @ shares / (room.sum() + 1e-9))
    reserves = (usual > 0) * np.square(np.square(1 - usual))
    return shares + random.normal() * swing, swing, 5 * reserves / reserves.sum()


def pick(random, running, nobody=0.0):
    """Choose a player from a running sum of weights. One past the last player means nobody."""
    return np.count_nonzero(running <= random.random() * (running[-1] + nobody))


def tactics(lead, left, usual):
    """How long the side with the ball takes, and whether it is fouled or must shoot a three."""
    if 0 < lead <= 9 and left < 18 + 5 * lead:
        return 4.0, True, False
    if lead >= 0 and left <= 24:
        return (left if lead else max(left - 2, 0.7 * left)), False, False
    if -12 <= lead < 0 and left < 20 - 10 * lead:
        return min(0.55 * usual, 0.5 * left), False, lead <= -3 and left < -8 * lead
    return usual, False, False


def pressure(lead, left):
    """What the score and the clock do to a shot's chance."""
    late = NERVES * np.sign(lead) * (left < 180)
    return (1 - EASE * lead - late) * (0.6 if left <= 2 else 1)


def path(
    random,
    # The teams
    pace=FITTED["pace"],  # seconds in a possession
    shooting=FITTED["shooting"],  # multiplies accuracy, for the defence and the home court
    turnovers=FITTED["turnovers"],  # the share of plays that end in one
    boards=FITTED["boards"],  # the share of its own misses that a side gets back
    league=FITTED["league"],
    # The players. Set a player's minutes to 0 if he leaves during the game.
    present=FITTED["present"],
    minutes=FITTED["minutes"],  # of 48, if the game stays close
    whim=FITTED["whim"],  # how much they vary from night to night
    usage=FITTED["usage"],  # his share of his side's shots while he plays, like the next three
    rebounding=FITTED["rebounding"],
    passing=FITTED["passing"],
    fouling=FITTED["fouling"],
    trips=FITTED["trips"],  # the share of his shots that are trips to the line
    distance=FITTED["distance"],  # the share of the others that are threes
    free=FITTED["free"],  # his accuracy, like the next two
    two=FITTED["two"],
    three=FITTED["three"],
    # The game so far
    clock=0.0,  # seconds played
    ball=0.5,  # the chance that the home side has it
    score=NIL,
    half_time=NIL,  # the score then, once it has passed
    points=NONE_YET,
    rebounds=NONE_YET,
    assists=NONE_YET,
    threes=NONE_YET,
    fouls=NONE_YET,
):
    so_far = dict(zip(STATS, [points, rebounds, assists, threes, fouls], strict=True))
    usual = by_side(minutes) * by_side(present) / 48
    assert clock >= 0 and pace > 1 and 0 <= usual.min() <= usual.max() <= 1
    assert min(np.count_nonzero(usual[0]), np.count_nonzero(usual[1])) >= 5, "a side needs five"
    size, earlier_fouls = len(usual[0]), by_side(fouls)
    box = {stat: np.zeros((2, size), int) for stat in STATS}  # for the rest of the game
    night = random.normal(size=(2, size))  # on a good one he plays longer, and does more
    plans = [plan(random, five(usual[n]), by_side(whim)[n] * night[n]) for n in (0, 1)]
    energy = np.maximum(1 + ENERGY * night, 0.1)
    far = np.minimum(by_side(distance) * random.normal(1, RANGE, size=(2, size)), 1)
    edge = random.lognormal(0, EDGE)
    aim = [shooting["home"] * edge, shooting["away"] / edge]
    pace *= random.lognormal(0, TEMPO)
    side = int(random.random() >= ball)
    patience = random.random()  # how long tonight's coaches wait before they empty the benches
    total, at_half = list(score.values()), list(half_time.values())
    shooters, rebounders, passers, foulers = [np.zeros((2, size)) for _ in range(4)]
    touch, length = [1.0, 1.0], 1.0
    end = REGULATION + OVERTIME * max(np.ceil((clock - REGULATION) / OVERTIME), 0)

    while clock < end or total[0] == total[1]:
        end += OVERTIME if clock >= end else 0
        stint = min(int(clock / STINT), 16)
        until = end if stint == 16 else STINT * (stint + 1)
        is_rout = rout(total[0] - total[1], end - clock) > patience
        usual_seconds = pace * (1 if is_rout else QUARTERS[stint // 4])
        for team, (shares, swing, reserves) in enumerate(plans):
            floor = np.where(is_rout, reserves, np.maximum(shares + ROTATION[stint] * swing, 0))
            called = earlier_fouls[team] + box["fouls"][team]
            trouble = called >= min(stint // 4 + 2, 5 + (stint >= 14))
            floor *= np.where(called >= 6, 1e-9, np.where(trouble, 0.5, 1))
            floor *= 5 / floor.sum()
            shooters[team] = np.cumsum(floor * energy[team] * by_side(usage)[team])
            rebounders[team] = np.cumsum(floor * energy[team] * by_side(rebounding)[team])
            passers[team] = np.cumsum(floor * energy[team] * by_side(passing)[team])
            foulers[team] = np.cumsum(floor * by_side(fouling)[team])
            touch[team] = aim[team] * (1 + STRAIN * (floor @ by_side(usage)[team] - 1))

        while clock < until:
            lead, other = total[side] - total[1 - side], 1 - side
            seconds = usual_seconds * length * random.uniform(0.4, 1.6)
            seconds, is_fouled, needs_three = tactics(lead, end - clock, seconds)
            clock, length = min(clock + max(seconds, 1), end), 1.0
            if clock == end and lead > 0 and not is_fouled:
                break
            who, kind, luck = pick(random, shooters[side]), random.random(), random.random()
            lost = by_side(turnovers)[side, 0]
            kind = (kind - lost) / (1 - lost)  # below 0, a turnover
            scored, throws, to_line = 0, 0, by_side(trips)[side, who]
            if is_fouled or (0 <= kind < to_line and not needs_three):
                throws = 2
            elif kind >= 0:
                is_three = needs_three or kind > 1 - (1 - to_line) * far[side, who]
                chance = by_side(three)[side, who] if is_three else by_side(two)[side, who]
                chance *= touch[side] * pressure(lead, end - clock)
                if luck < chance:
                    scored = 3 if is_three else 2
                    throws = int(not is_three and luck < chance * league["and_one"])
                    box["threes"][side, who] += is_three
                    helper = pick(random, passers[side], league["unassisted"])
                    if helper not in (who, size):
                        box["assists"][side, helper] += 1
                else:
                    if 1 - luck < (1 - chance) * by_side(boards)[side, 0]:
                        other, length = side, SECOND_CHANCE
                    taker = pick(random, rebounders[other], league["unclaimed"])
                    if taker < size:
                        box["rebounds"][other, taker] += 1
            for _ in range(throws):
                scored += random.random() < by_side(free)[side, who]
            if throws or random.random() < league["other_fouls"]:
                team, fouler = 1 - side, pick(random, foulers[1 - side])
                if fouler < size and earlier_fouls[team, fouler] + box["fouls"][team, fouler] < 6:
                    box["fouls"][team, fouler] += 1
            box["points"][side, who] += scored
            total[side] += scored
            side = other
        if until == HALF:
            at_half = [total[0], total[1]]

    final = {stat: (by_side(so_far[stat]) + box[stat]).ravel() for stat in STATS}
    return {
        **{stat: dict(zip(minutes, final[stat], strict=True)) for stat in STATS},
        "score": {"home": total[0], "away": total[1]},
        "lead": total[0] - total[1],
        "total": total[0] + total[1],
        "first_half": {"lead": at_half[0] - at_half[1], "total": at_half[0] + at_half[1]},
        "overtime": end > REGULATION,
    }


board = {
    "model": path,
    "conditions": [
        {"id": "home_wins", "of": "lead", "over": 0},
        {"id": "home_leads_at_half_time", "of": "lead.first_half", "over": 0},
        {"id": "high_scoring", "of": "total", "over": 224.5},
        {"id": "overtime", "of": "overtime", "min": 1},
        *FITTED["conditions"],
    ],
    "combinations": [{"size": 2}, {"size": 3}],
}
