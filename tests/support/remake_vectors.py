"""Work out the known answers in tests/data anew, in plain Python. It takes about half an hour.

Run `python -m support.remake_vectors` in tests/, and only when the arithmetic changes on purpose.
"""

import json
from pathlib import Path

from jointrank import Scanner
from jointrank.reference import PlainEngine
from jointrank.reference.plain.tickets import PlainTickets
from support.vector_cases import board_of

DATA = Path(__file__).parents[1] / "data"


def ranked(scanner, case, **rank):
    answer = scanner.apply(case["event"], masks=True, **rank).model_dump()
    answer["results"] = answer["results"][:3]
    return {field: answer[field] for field in case["expect"]}


def scan_case(case):
    scanner = Scanner(board_of(case["board"]), engine=PlainEngine())
    expect = ranked(scanner, case, **case["rank"])
    (price,) = scanner.query([case["query"]["conditions"]]).results
    figures = price.model_dump(exclude_unset=True, exclude={"conditions", "void"})
    return case | {"expect": expect, "query": case["query"] | {"expect": figures or None}}


def pricing_case(case):
    scanners = {k: Scanner(board_of(b), engine=PlainEngine()) for k, b in case["boards"].items()}
    expect, request = ranked(scanners["a"], case), case["request"]
    for name, event in request.get("events", {}).items():
        scanners[name].apply(event)
    plain = PlainTickets({name: scanner.board() for name, scanner in scanners.items()})

    def price(ticket, before):
        if before == "error" and not ticket.get("given"):
            return "error"  # it is malformed, whatever the arithmetic
        try:
            return plain.price(request | {"tickets": [ticket]})[0] or "error"
        except KeyError:  # it names a condition that its board lacks
            return "error"

    results = list(map(price, request["tickets"], case["results"]))
    return case | {"expect": expect, "results": results}


if __name__ == "__main__":
    for name, remake in (("vectors.jsonl", scan_case), ("pricing-vectors.jsonl", pricing_case)):
        cases = map(json.loads, (DATA / name).read_text("utf-8").splitlines())
        lines = [json.dumps(remake(case)) + "\n" for case in cases]
        (DATA / name).write_text("".join(lines), "utf-8")
