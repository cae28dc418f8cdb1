"""The known answers in data/vectors.jsonl, and the check that an engine gives them."""

import json
from pathlib import Path

from jointrank import Scanner
from jointrank.board.reading import example_board

_LINES = (Path(__file__).parents[1] / "data" / "vectors.jsonl").read_text("utf-8").splitlines()
CASES = [json.loads(line) for line in _LINES]


def is_example(case):
    """Whether it runs a shipped board at full size; the others are small."""
    return isinstance(case["board"], str)


def case_id(case):
    kind = Path(case["board"]).stem if is_example(case) else "inline"
    return f"line{next(n for n, other in enumerate(CASES, 1) if other is case)}-{kind}"


def board_of(given):
    return example_board(Path(given).stem) if isinstance(given, str) else given


def check_case(engine, case):
    """Assert every expectation of a case, through the JSON that a user would get."""
    with Scanner(board_of(case["board"]), engine=engine) as scanner:
        answer = scanner.apply(case["event"], masks=True, **case["rank"]).model_dump()
        answer["results"] = answer["results"][:3]
        for field in ("masks_hash", "cut_short", "results", *case["expect"]):
            got, wanted = answer[field], case["expect"][field]
            assert got == wanted, f"{field} is {got}, but should be {wanted}"

        conditions, expected = case["query"]["conditions"], case["query"]["expect"]
        (price,) = scanner.query([conditions]).results
        got = price.model_dump(exclude_unset=True)
        wanted = {"conditions": conditions, "void": expected is None, **(expected or {})}
        assert got == wanted, f"the query gave {got}, but should give {wanted}"
