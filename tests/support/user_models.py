"""Simulators of many kinds, written as their users would write them."""

import math
from math import exp, log, sqrt

import numpy as np

TRANSITIONS = {"sun": [0.7, 0.2, 0.1], "cloud": [0.3, 0.4, 0.3], "rain": [0.2, 0.3, 0.5]}
TASKS = [
    {"name": "design", "days": (2, 4, 9), "after": []},
    {"name": "build", "days": (5, 8, 20), "after": ["design"]},
    {"name": "docs", "days": (1, 3, 5), "after": ["design"]},
    {"name": "ship", "days": (1, 1, 3), "after": ["build", "docs"]},
]
RATINGS = {"ajax": 1.9, "benfica": 1.6, "celtic": 1.2, "dynamo": 0.9, "everton": 1.1, "fc": 0.8}
CHANCES = [0.001 * (n + 1) for n in range(40)]
COVARIANCE = np.array([[1.0, 0.3, 0.2], [0.3, 1.0, 0.4], [0.2, 0.4, 1.0]])


def weather(random, days=30):
    state, counts, longest, run = "sun", {"sun": 0, "cloud": 0, "rain": 0}, 0, 0
    first_rain = None
    for day in range(days):
        state = random.choice(list(TRANSITIONS), p=TRANSITIONS[state])
        counts[state] += 1
        run = run + 1 if state == "rain" else 0
        longest = max(longest, run)
        if state == "rain" and first_rain is None:
            first_rain = day
    first = math.inf if first_rain is None else first_rain
    return {"days": counts, "longest": longest, "first_rain": first}


def project(random):
    ends = {}
    for task in TASKS:
        low, likely, high = task["days"]
        a, b = (1 + 4 * part / (high - low) for part in (likely - low, high - likely))
        start = max((ends[name] for name in task["after"]), default=0)
        ends[task["name"]] = start + low + (high - low) * random.beta(a, b)
    return {"end": ends}


def bank(random, rate=0.9, tellers=2):
    free, waits, clock = [0.0] * tellers, [], 0.0
    while (clock := clock + random.exponential(1 / rate)) < 60:
        teller = free.index(min(free))
        waits.append(max(0, free[teller] - clock))
        free[teller] = clock + waits[-1] + random.gamma(2, 1)
    waits.sort()
    return {"served": len(waits), "median": waits[len(waits) // 2], "mean": np.mean(waits)}


def repair_shop(random):
    jobs, done, late = [], 0, 0
    for hour in range(40):
        for _ in range(random.poisson(0.6)):
            jobs.append((hour + random.integers(2, 9), random.uniform(0.5, 2)))
        jobs = sorted(jobs)
        if jobs:
            due, work = jobs.pop(0)
            if work > 1:
                jobs.insert(0, (due, work - 1))
            else:
                done, late = done + 1, late + (hour > due)
    return {"done": done, "late": late, "left": sum(work for _, work in jobs)}


def league(random):
    table = {team: {"points": 0, "goals": 0} for team in RATINGS}
    for home, attack in RATINGS.items():
        for away in RATINGS:
            if home == away:
                continue
            ours, theirs = random.poisson(attack * 1.1), random.poisson(RATINGS[away])
            table[home]["goals"] += ours - theirs
            table[away]["goals"] += theirs - ours
            if ours == theirs:
                for team in (home, away):
                    table[team]["points"] += 1
            else:
                table[home if ours > theirs else away]["points"] += 3
    order = sorted(table, key=lambda team: (table[team]["points"], table[team]["goals"]))[::-1]
    return {"place": {team: order.index(team) + 1 for team in RATINGS}}


def knockout(random):
    alive = list(range(16))
    while len(alive) > 1:
        pairs = zip(alive[::2], alive[1::2], strict=True)
        alive = [a if random.random() < (b + 5) / (a + b + 10) else b for a, b in pairs]
    return {"winner": alive[0], "won": [team in alive for team in range(16)]}


def epidemic(random, contacts=0.35):
    people = [{"state": "well", "days": 0} for _ in range(20)]
    people[0]["state"] = "ill"
    peak = 0
    for _ in range(15):
        ill = sum(person["state"] == "ill" for person in people)
        peak = max(peak, ill)
        for person in people:
            if person["state"] == "ill":
                person["days"] += 1
                if person["days"] > 4:
                    person["state"] = "immune"
            elif person["state"] == "well" and random.random() < contacts * ill / len(people):
                person["state"] = "ill"
    return {"peak": peak, "spared": len([p for p in people if p["state"] == "well"])}


def insurer(random, frequency=6.0, retention=3.0):
    claims = random.lognormal(0, 1.2, size=random.poisson(frequency))
    ceded = np.clip(claims - retention, 0, 10)
    return {"gross": claims.sum(), "ceded": ceded.sum(), "large": (claims > retention).sum()}


def option(random, vol=0.25, strike=100.0):
    prices = [100.0]
    for _ in range(24):
        prices.append(prices[-1] * exp(vol * sqrt(1 / 24) * random.standard_t(6)))
    prices = np.array(prices)
    returns, fall = np.diff(np.log(prices)), 1 - prices / np.maximum.accumulate(prices)
    return {
        "asian": max(prices[1:].mean() - strike, 0),
        "drawdown": fall.max(),
        "downside": returns[returns < 0].sum(),
        "deviation": returns.std(ddof=1),
    }


def credit(random, stress=1.0, rho=0.2):
    from scipy.stats import norm

    economy, down = random.normal(), 0
    for chance in CHANCES:
        if sqrt(rho) * economy + sqrt(1 - rho) * random.normal() < norm.ppf(chance * stress):
            down += 1
    return {"down": down, "expected": norm.cdf(-economy)}


def funds(random, shock=1.5):
    wealth = np.ones(3)
    for year in range(10):
        wealth = wealth * (1 + random.multivariate_normal([0.03] * 3, shock * COVARIANCE / 100))
        if year % 3 == 2:
            wealth[:] = wealth.sum() / 3
    return {"wealth": wealth, "best": np.argmax(wealth), "growth": log(wealth @ [1, 1, 1] / 3)}


def blackjack(random):
    deck = [min(rank, 10) for rank in range(1, 14)] * 4

    def deal():
        return deck.pop(random.integers(len(deck)))

    def worth(hand):
        total = sum(hand)
        return total + 10 if 1 in hand and total <= 11 else total

    def play(limit):
        hand = [deal(), deal()]
        while worth(hand) < limit:
            hand += [deal()]
        return worth(hand) if worth(hand) <= 21 else 0

    player = play(15)
    if not player:
        return {"won": False, "cards": 52 - len(deck)}
    return {"won": player > play(17), "cards": 52 - len(deck)}


def cellular(random):
    grid = [[random.random() < 0.4 for _ in range(6)] for _ in range(6)]
    for _ in range(3):
        grid = [
            [
                sum(grid[(r + a) % 6][(c + b) % 6] for a in (-1, 0, 1) for b in (-1, 1)) in (2, 3)
                for c in range(6)
            ]
            for r in range(6)
        ]
    return {"alive": sum(map(sum, grid)), "corner": grid[0][0]}


def duel(random, aim={"ann": 0.3, "bob": 0.4}):  # noqa: B006
    sides = [{"name": name, "health": 3, "hits": [0] * 5} for name in aim]
    attacker, defender = sides
    for turn in range(30):
        if random.random() < aim[attacker["name"]]:
            attacker["hits"][turn % 5] += 1
            defender["health"] -= 1
            if not defender["health"]:
                break
        attacker, defender = defender, attacker
    else:
        turn = -1
    return {"turn": turn, **{f"{side['name']}_hits": side["hits"] for side in sides}}


MODELS = [
    *(weather, project, bank, repair_shop, league, knockout, epidemic, insurer, option, credit),
    *(funds, blackjack, cellular, duel),
]
