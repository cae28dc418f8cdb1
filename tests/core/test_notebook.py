"""Answers in a notebook, and NumPy's numbers in questions."""

import html.parser
import sys

import matplotlib
import numpy as np
import pytest
from support.service_rig import Rig, dice

from jointrank import Client, JointrankError, Scanner
from jointrank.notebook import exact, figure

ODD = "<img src=x> $\\bad$ _a"
matplotlib.use("agg")


@pytest.fixture(scope="module")
def scanner(cpu_engine):
    conditions = [*dice()["conditions"], {"id": ODD, "of": ODD, "min": 2}]
    moves = [*dice()["moves"], {"phase": "roll", "weight": 1, "next": "roll", "credit": {ODD: 1}}]
    return Scanner(dice(conditions=conditions, moves=moves), engine=cpu_engine, name=ODD)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("ask", "rows", "column"),
    [
        (lambda s: s.what_if({"inputs": {"ann": 2}}, top=24, movers=9), 24, "lift"),
        (lambda s: s.query([[ODD], ["high", ODD]]), 2, "hits"),
        (lambda s: s.tickets([{"legs": [ODD]}, {"legs": [ODD + "?"]}]), 2, "price"),
        (lambda s: s.cascade(top=1, depth=1), 4, "out"),
        (lambda s: s.distributions(), 6, "shortfall99"),
        (lambda s: s.distributions(of=ODD, thresholds=2).distributions[0], 2, "probability"),
        (lambda s: s.anchor([{"leg": ODD}], apply=False), 1, "met"),
    ],
)
def test_every_answer_is_a_frame_and_a_table_of_text(scanner, ask, rows, column):
    answer = ask(scanner)
    assert len(answer.to_frame()[column]) == rows
    page = Page(answer._repr_html_())
    assert ODD in page.text and column in page.text
    assert "table" in page.tags and "img" not in page.tags


@pytest.mark.parametrize(
    ("value", "as_figure", "as_exact"),
    [
        (0.0, "0.0000", "0"),
        (0.333333333333, "0.3333", "0.3333"),
        (49.5625, "49.5625", "49.5625"),
        (3682.5, "3682.5000", "3682.5"),
        (5 / 3e6, "0.00000167", "0.00000167"),
        (2.12e-9, "2.12e-9", "2.12e-9"),
        (-1e-200 / 3, "-3.3333e-201", "-3.3333e-201"),
        (3e12 + 1, "3000000000001.0000", "3000000000001"),
        (1e300 / 3, "3.3333e+299", "3.3333e+299"),
    ],
)
def test_a_number_of_any_size_is_readable(value, as_figure, as_exact):
    assert (figure(value), exact(value)) == (as_figure, as_exact)


def test_values_and_shares_keep_every_digit(cpu_engine):
    board = {"samples": {"x": [1.00000000012, 1.00000000034]}}
    board["conditions"] = [{"id": "a", "of": "x", "min": 0}]
    answer = Scanner(board, engine=cpu_engine).distributions(of="x", quantiles=[0.07, 0.9999999])
    assert {"p7", "p99.99999"} <= set(answer.to_frame())
    assert answer._repr_html_().count("<td>1.00000000034</td>") == 3  # max, fair line, quantile


def test_a_frame_has_the_answers_own_figures(scanner):
    answer = scanner.ranking()
    frame = answer.to_frame()
    assert frame.to_dict("records") == [result.model_dump() for result in answer.results]
    assert frame.attrs["hash"] == answer.hash
    assert list(scanner.ranking(by="edge").to_frame()) == list(frame)  # which has no rows


def test_a_plot_has_each_distributions_thresholds(scanner):
    answer = scanner.distributions(of=[ODD, {"ann.n": 1, "bob.n": -2}])
    ax = answer.plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [ODD, "ann.n - 2 bob.n"]
    points = [[row.at_least, row.probability] for row in answer.distributions[0].thresholds]
    assert ax.lines[0].get_xydata().tolist() == points
    assert answer.distributions[0].plot().lines[0].get_xydata().tolist() == points


def test_a_missing_package_is_named(scanner, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(JointrankError, match="pip install pandas"):
        scanner.ranking().to_frame()
    assert "<table>" in scanner.ranking()._repr_html_()


def test_numpys_numbers_are_numbers(tmp_path, cpu_engine):
    def answers(open_board, whole, real):
        board = dice(paths=whole(64), seed=whole(3))
        board["conditions"][0] |= {"min": real(2.1), "odds": real(1.1)}
        ask = open_board(board)
        event = {"inputs": {"ann": [{"value": whole(2), "chance": real(1)}], "bob": real(0.1)}}
        leg = {"of": {"ann.n": whole(2)}, "over": real(4.1), "odds": whole(3)}
        found = [
            ask("apply", event, top=whole(3), caution=real(0.5), movers=whole(2)),
            ask("tickets", [{"legs": [leg], "odds": real(2.3)}], precision=real(0.1)),
            ask("distributions", thresholds=whole(5)),
            ask("distributions", of="level", given=[leg], quantiles=map(real, [0.1, 0.9])),
            ask("anchor", [{"leg": leg, "probability": real(0.4)}]),
        ]
        return [each.model_dump(exclude={"version", "versions"}) for each in found], ask("board")

    def in_process(board):
        scanner = Scanner(board, engine=cpu_engine, name="dice")
        return lambda name, *given, **named: getattr(scanner, name)(*given, **named)

    def served(board):
        client.put("dice", board)
        return lambda name, *given, **named: (
            client.tickets(*given, board="dice", **named)
            if name == "tickets"
            else getattr(client, name)("dice", *given, **named)
        )

    with Rig(tmp_path, cpu_engine) as server, Client(server.url, retries=np.int8(1)) as client:
        for open_board in (in_process, served):
            plain = answers(open_board, int, float)
            assert answers(open_board, np.int64, np.float32) == plain
            assert answers(open_board, np.uint8, np.float64) == plain
