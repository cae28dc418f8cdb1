"""CSV files in the shapes that real tools write: each gives its values, or names its fault."""

import io

import numpy as np
import pandas as pd
import pytest

from jointrank import BadInput
from jointrank.samples import csv_rows
from jointrank.samples.reading import read_table

STAN = """\
# stan_version_major = 2
# method = sample (Default)
#   sample
#     num_warmup = 2
#     save_warmup = {saved}
#     thin = 1 (Default)
lp__,x
{warm_up}{marker}-7.1,0.2
-6.8,0.25
#
#  Elapsed Time: 0.01 seconds (Warm-up)
"""
ADAPTED = "# Adaptation terminated\n# Step size = 0.9\n# 0.5, 0.7\n"
WARM_UP = "-70,9\n-30,8\n"


def read(text):
    return read_table(io.BytesIO(text.encode() if isinstance(text, str) else text))


def values_of(table):
    pairs = zip(table.columns, table.values, strict=True)
    return {column.name: (cells / 10 ** (column.decimals or 0)).tolist() for column, cells in pairs}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('x\n"1,250.50"\n980\n"12,345,678"\n', [1250.5, 980, 12345678]),
        ('a,x\n1,"1,250"\n2,980\n', [1250, 980]),
        ('a,x\n0.5,"1,253"\n2,"2,111"\n', [1253, 2111]),
        ('a,x\n1,"$1,253"\n2,($40)\n3,-$5.25\n4, $ -   \n', [1253, -40, -5.25, 0]),
        ('a,x\n1,"1,5"\n2,"2,250"\n', [1.5, 2.25]),
        ("a,x\n1,1.250\n2,980\n", [1.25, 980]),
        ("a,x\n1,12.5%\n2,-3%\n3,0.07%\n", [0.125, -0.03, 0.0007]),
        ("a;x\n1;1.250,5 €\n2;1.250 €\n3;7-\n", [1250.5, 1250, -7]),
        ("a;x\n1;1.250\n2;1.000.000\n", [1250, 1e6]),
        ("a;x\n0,5;1.250\n2;980\n", [1250, 980]),
        ("a;x\n0.5;1.250\n2;2.375\n", [1.25, 2.375]),
        ("a;x\n1;0.250\n2;1.250\n", [0.25, 1.25]),
        ("a;x\n1;1,253\n2;2\n", [1.253, 2]),
        ("a;x\n1;1,5E-05\n2;\u22122,5e\u22123\n", [1.5e-5, -2.5e-3]),
        ("a;x\n1;1\u202f250,5\n2;3 000\n", [1250.5, 3000]),
        ("a;x\n1;CHF 1'250.50\n2;CHF 3\n", [1250.5, 3]),
        ("Schäden;x\n1;1.250,5 €\n2;3\xa0000 €\n".encode("cp1252"), [1250.5, 3000]),
        ("a,x\n1,£5\n2,£6.50\n".encode("cp1252"), [5, 6.5]),
        ("a;x\n1;VERDADERO\n2;FALSO\n", [1, 0]),
        ("a;x\n1;WAHR\n2;FALSCH\n", [1, 0]),
        ("a\tx\n1\t1.250\n2\t2.500\n", [1.25, 2.5]),
        ('a,x\n1,"₹12,34,567"\n', [1234567]),
        ("x\n1,5\n2\n0,25\n", [1.5, 2, 0.25]),
    ],
)
def test_amounts(text, values):
    assert values_of(read(text).table)["x"] == values


def test_a_late_cell_settles_the_marks_of_earlier_blocks(monkeypatch):
    monkeypatch.setattr(csv_rows, "_BLOCK_BYTES", 64)
    rows = "a;x\n" + "7;1.250\n" * 40
    assert values_of(read(rows + "7;2,5\n").table)["x"] == [1250] * 40 + [2.5]
    assert values_of(read(rows + "7;2.5\n").table)["x"] == [1.25] * 40 + [2.5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Lauf;x\n1;1.250\n2;12.500\n3;980\n4;0\n", "decimals or for thousands"),
        ("a;x\n1;1.253\n2;2.111\n", "decimals or for thousands"),
        ("a\tx\n1\t1.250\n2\t980\n", "decimals or for thousands"),
        ('a,x\n1,"1,253"\n2,"2,111"\n', "decimals or for thousands"),
        ("a;x\n1;1.5\n2;2,5\n", "mixes decimal points and decimal commas"),
        ("a,x\n1,5%\n2,30\n", "mixes percentages"),
        ("a,x\n1,$5\n2,€6\n", "mixes currencies"),
        ('"","a","x"\n"1",12,2\n"2",6,NA\n', "row 2 of 'x' is empty"),
        ("a,x\n5,#DIV/0!\n2,6\n", "row 1 of 'x' is empty"),
        ("a,x\n5,1\n2,-inf\n", "row 2 of 'x' is infinite"),
    ],
)
def test_a_flawed_column_is_left_out_and_remembered(text, words):
    table, warnings = read(text)
    assert "x" not in table.names and len(table.names) == 1 and words in warnings[-1]
    with pytest.raises(BadInput, match=words):
        table.check_not_flawed("x", "of")


@pytest.mark.parametrize(
    "text",
    [
        "# made today\n# by a, b\na,x\n1,0.2\n# half way, then\n2,0.25\n#end\n",
        "Results\nSeed: 4, run twice, by me\n\na,x\n1,0.2\n2,0.25\n",
        "Results,,\n,,\na,b,x\n1,5,0.2\n2,6,0.25\n",
        "Seed,42\n\na,x\n1,0.2\n2,0.25\n",
        "Seed,42\nTrial,x\n1,0.2\n2,0.25\n",
        "Results\n\nx\n0.2\n0.25\n",
        "\n\na,x\n1,0.2\n2,0.25\n",
        "sep=;\r\na;x\r\n1;0,2\r\n2;0,25\r\n",
        "\ufeffsep=|\na|x\n1|0.2\n2|0.25\n",
        "Title\r\na\tx\r\n1\t0.2\r\n2\t0.25\r\n".encode("utf-16"),
        '"a"\t"x"\n"1"\t3\t0.2\n"2"\t1\t0.25\n',
        '"a" "x"\n"first one" 3 0.2\n"second" 1 0.25\n',
        '"x"\n"1" 0.2\n"2" 0.25\n',
        '"x"\n"1",0.2\n"2",0.25\n',
        "# a x\n1.0e+00 2.0e-01\n2.0e+00 2.5e-01\n",
        "# x\n0.2\n0.25\n",
        "#,x\n1,0.2\n2,0.25\n",
        "loss, net, in EUR\tx\n1\t0.2\n2\t0.25\n",
        "loss, net;x, gross;x\n1,5;2,5;0,2\n2,5;3,5;0,25\n",
        "a,x\n1,0.2,\n2,0.25,\n",
        "a,x\n1,0.2\na,x\n2,0.25\n",
        "a,x\r1,0.2\r2,0.25",
        "tag,x\n#1,0.2\n#2,0.25\n",
        'x,note\n0.2,"one, two\nthree, four"\n0.25,5" pipe\n',
        "x,note\n0.2,a;b;c\n0.25,d;e;f\n",
        "name,2024,2025,x\nann,5,6,0.2\nbob,7,9,0.25\n",
        STAN.format(saved="0 (Default)", warm_up="", marker=ADAPTED),
        STAN.format(saved="1", warm_up=WARM_UP, marker=ADAPTED),
        STAN.format(saved="true", warm_up=WARM_UP, marker=""),
        "# method = variational\nlp__,x\n# Stepsize adaptation complete.\n0,0.22\n0,0.2\n0,0.25\n",
    ],
)
def test_layouts(text):
    assert values_of(read(text).table)["x"] == [0.2, 0.25]


def test_rows_that_are_left_out_are_told():
    assert "'Results'" in read("Results\na,x\n1,0.2\n2,3\n").warnings[0]
    assert "first 2 rows" in read(STAN.format(saved=1, warm_up=WARM_UP, marker=ADAPTED)).warnings[0]
    assert "5% is 0.05" in read("x\n5%\n").warnings[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  a     x\n  1   0.2\n 20  0.25\n", "runs of spaces"),
        ("a x\n1 250\n2 500\n", "one number or several"),
        ("x\n1,5\n2,7\n3,1\n", "one number or several"),
        ("sim,x\n1,1,250\n2,3,400\n", "3 cells under 2 names"),
        ("a,x\n1,2\n3,4\n5\n", "1 cells under 2 names"),
        ("a,x\n1,2\n3,4\n5,1,250\n", "quote any cell"),
        ("a,x\n1,2\n3,4\n#5,6\n7,8\n", "'#5'"),
        (STAN.format(saved=1, warm_up=WARM_UP, marker=ADAPTED) * 2, "several chains"),
        ("# method = optimize\n#   optimize\nlp__,x\n-9,0.7\n-5,0.2\n", "optimiser's steps"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(BadInput, match=words):
        read(text)


@pytest.mark.parametrize("block_bytes", [2**10, 2**22])
@pytest.mark.parametrize("row", ["{n},{note}", "{note},{n}", "{n},{note},{n}", "{n};{note}"])
@pytest.mark.parametrize(
    "notes",
    [{101: '"open'}, {101: '"open', 105: '"again'}, {3: '"open', 5: 'shut"'}, {0: '"note'}],
)
def test_an_open_quote_loses_no_rows(monkeypatch, block_bytes, row, notes):
    monkeypatch.setattr(csv_rows, "_BLOCK_BYTES", block_bytes)
    lines = [row.replace("{n}", "a", 1).format(n="b", note=notes.get(0, "note"))]
    lines += [row.format(n=n * 7 % 13, note=notes.get(n, "fine")) for n in range(1, 1000)]
    with pytest.raises(BadInput, match="quotation mark"):
        read("\n".join(lines) + "\n")


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"sep": " "}])
@pytest.mark.parametrize("digits", ["%.3f", "%.17g", "%e", None])
def test_clean_tables_keep_their_values(options, digits):
    draw = np.random.default_rng(1)
    frame = pd.DataFrame({"a": draw.uniform(1, 900, 50).round(3), "b": draw.integers(0, 2000, 50)})
    text = frame.to_csv(index=False, float_format=digits, **options)
    assert values_of(read(text).table) == frame.to_dict("list")
