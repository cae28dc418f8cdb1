"""A tennis match, point by point from any score. Every set has a tiebreak at six games all."""

SERVE = {"ann": 0.64, "bob": 0.61}  # each player's chance of winning a point on serve
LOVE = {"ann": 0, "bob": 0}


def is_won(ann, bob, target):
    """A game, a tiebreak and a set each end at a target, with a lead of two."""
    return max(ann, bob) >= target and abs(ann - bob) >= 2


def path(
    random,
    serve=SERVE,
    sets=LOVE,
    games=LOVE,  # in this set
    points=LOVE,  # in this game, so 40-15 is 3 and 1
    earlier_games=0,  # in the sets that are over
    ann_serves=True,  # in this game, or first in this tiebreak
    sets_to_win=2,
):
    ann_sets, bob_sets = sets["ann"], sets["bob"]
    ann_games, bob_games = games["ann"], games["bob"]
    ann, bob = points["ann"], points["bob"]
    total = earlier_games + ann_games + bob_games
    while max(ann_sets, bob_sets) < sets_to_win:
        tiebreak = ann_games == 6 and bob_games == 6
        if is_won(ann, bob, 7 if tiebreak else 4):
            ann_games += ann > bob
            bob_games += bob > ann
            ann, bob, total, ann_serves = 0, 0, total + 1, not ann_serves
        elif is_won(ann_games, bob_games, 6) or max(ann_games, bob_games) == 7:
            ann_sets += ann_games > bob_games
            bob_sets += bob_games > ann_games
            ann_games = bob_games = 0
        else:
            # In a tiebreak the serve changes after the first point, and then after every two.
            swapped = tiebreak and (ann + bob + 1) // 2 % 2 == 1
            if random.random() < (serve["ann"] if ann_serves != swapped else 1 - serve["bob"]):
                ann += 1
            else:
                bob += 1
    return {"sets": {"ann": ann_sets, "bob": bob_sets}, "games": total}


LEAD = {"ann.sets": 1, "bob.sets": -1}
board = {
    "description": "A tennis match, simulated point by point from any score.",
    "model": path,
    "conditions": [
        {"id": "ann_wins", "of": LEAD, "min": 1},
        {"id": "bob_wins", "of": LEAD, "max": -1},
        {"id": "ann_by_two_sets", "of": LEAD, "min": 2},
        {"id": "bob_takes_a_set", "of": "bob.sets", "min": 1},
        {"id": "under_20.5_games", "of": "games", "under": 20.5},
        {"id": "over_22.5_games", "of": "games", "over": 22.5},
        {"id": "over_29.5_games", "of": "games", "over": 29.5},
    ],
    "combinations": [{"size": 2}],
}
