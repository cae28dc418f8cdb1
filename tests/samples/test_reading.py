"""Tables as people save them, and the whole numbers that are kept of them."""

import gzip
import io
import pickle
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from support.sample_boards import TOSSES, columns

from jointrank import BadInput, OverBudget, Scanner
from jointrank.board.table import SampleTable
from jointrank.samples import csv_rows, keeping
from jointrank.samples.reading import read_table, table_of

# Each was written by the first release with its format. Never regenerate them.
TABLE_1 = Path(__file__).with_name("table-1.table")
TABLE_3 = Path(__file__).with_name("table-3.table")


def read(data):
    return read_table(io.BytesIO(data))


def decimals_of(table):
    return tuple(column.decimals for column in table.columns)


def saved(save, *arguments, **named):
    save(file := io.BytesIO(), *arguments, **named)
    return file.getvalue()


def as_parquet(table, **options):
    return saved(lambda file: parquet.write_table(pa.table(table), file, **options))


def test_the_first_format_still_opens_and_is_still_written():
    table = SampleTable(np.fromfile(TABLE_1, np.uint8))
    assert table.id == read(TOSSES).table.id
    assert (table.names, decimals_of(table)) == (("ann.n", "bob.n", "loss"), (0, 0, 2))
    assert table.values[2].tolist() == [50, -125, 300, 50]


def test_the_third_format_remembers_why_a_column_was_left_out(cpu_engine):
    table = SampleTable(np.fromfile(TABLE_3, np.uint8))
    columns = {"wins": [12, 6], "seed": [2, None]}
    assert table.id == read(b"wins,seed\n12,2\n6,NA\n").table.id == table_of(columns).table.id
    assert (table.names, table.values[0].tolist()) == (("wins",), [12, 6])
    board = {"samples": columns, "conditions": [{"id": "hit", "of": "wins", "over": 0}]}
    with Scanner(board, engine=cpu_engine) as scanner:
        assert scanner.distributions(of=["wins"]).distributions[0].mean == 9
        with pytest.raises(BadInput, match="row 2 of 'seed' is empty"):
            scanner.apply({"conditions": [{"id": "top", "of": "seed", "max": 2}]})
        with pytest.raises(BadInput, match="row 2 of 'seed' is empty"):
            scanner.samples("seed")


def test_every_format_gives_one_id(monkeypatch):
    pl = pytest.importorskip("polars", reason="Polars is not installed")
    monkeypatch.setattr(csv_rows, "_BLOCK_BYTES", 2**10)
    table, frame = columns(), pd.DataFrame(columns())
    files = [
        as_parquet(table, row_group_size=50),
        saved(frame.sample(frac=1).sort_index().to_parquet, index=True),
        saved(np.savez, **table),
        saved(np.savez_compressed, **table | {"loss": table["loss"].astype(">f4")}),
        frame.to_csv().encode(),
        frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n").encode("utf-8-sig"),
        frame.to_csv(index=False, sep="\t").encode("utf-16"),
        frame.to_csv(index=False).replace(",", " , ").replace("-", "\u2212").encode()
        + b",,,,,\n  \n\n",
        frame.assign(note='a "b",\nc').to_csv(index=False, quoting=1).encode(),
    ]
    sources = [table, frame, pl.DataFrame(table), pa.table(table), frame.to_records(index=False)]
    found = [*map(read, files), *map(table_of, sources)]
    assert len({kept.table.id for kept in found}) == 1
    assert decimals_of(found[0].table) == (0, 0, 1, 2, 0, 0)
    assert table_of(table | {"loss": -table["loss"]}).table.id != found[0].table.id


@pytest.mark.parametrize(
    ("values", "decimals", "kept", "warns"),
    [
        ([1.0, -2.0], 0, [1, -2], False),
        ([0.1, 0.25], 2, [10, 25], False),
        (np.array([0.1, 123456.7], np.float32), 1, [1, 1234567], False),
        ([Decimal("0.07"), Decimal("1.1")], 2, [7, 110], False),
        ([True, False], 0, [1, 0], False),
        ([2**31 - 1, 1 - 2**31], 0, [2**31 - 1, 1 - 2**31], False),
        ([1 / 3, 1], None, [1 / 3, 1], False),
        ([0.000001, 5000], 6, [1, 5 * 10**9], False),
        ([2**31, 25], 0, [2**31, 25], False),
        ([1.0] * 2000 + [1.5], 1, [10] * 2000 + [15], False),
        ([2e15, 0], 0, [2 * 10**15, 0], False),
        ([2**62 + 1, 0], None, [2**62, 0], True),
    ],
)
def test_decimals(values, decimals, kept, warns):
    table, warnings = table_of({"x": values})
    assert (decimals_of(table), table.values[0].tolist()) == ((decimals,), kept)
    assert table.columns[0].largest == max(map(abs, kept))
    assert ["as doubles" in each and "'x'" in each for each in warnings] == [True] * warns


def test_what_is_left_out_is_named(monkeypatch):
    monkeypatch.setattr(csv_rows, "_BLOCK_BYTES", 64)
    table, warnings = read(b"a,late,Weight,team\n" + b"1,2,3,caf\xe9\n" * 40 + b"1.5,oops,3,x\n")
    assert (table.names, decimals_of(table)) == (("a", "Weight"), (1, 0))
    assert "'team' (row 1 is" in warnings[0] and "'late' (row 41 is 'oops')" in warnings[0]
    assert len(warnings) == 2 and "Windows-1252" in warnings[1]
    table, [warning] = read(b"a;none\n1,5;\n2;\n")
    assert table.names == ("a",) and "'none' (it is empty)" in warning
    assert decimals_of(read(b"a;b\n1.5;2\n").table) == (1, 0)
    objects = np.array([{"a": 1}, None], object)
    table, warnings = read(saved(np.savez, a=[1, 2], b=objects, c=np.eye(2)))
    assert table.names == ("a",) and "'b' (object" in warnings[0] and "(2, 2)" in warnings[0]


@pytest.mark.parametrize(
    "save", [np.savez, lambda file, **table: parquet.write_table(pa.table(table), file)]
)
def test_threads_share_a_real_file(tmp_path, save):
    table = {f"x{n}": np.arange(20_000) + n for n in range(200)}
    with (tmp_path / "table").open("w+b") as file:
        save(file, **table)
        assert read_table(file).table.id == table_of(table).table.id


def test_arrays_and_frames_lose_nothing_in_silence():
    assert read(saved(np.savetxt, np.eye(2), delimiter=",", header="a,b")).table.names == ("a", "b")
    assert read(pd.DataFrame(np.eye(2)).to_csv(index=False).encode()).table.paths == 2
    assert table_of(pd.DataFrame({"a": pd.Categorical([5, 7])})).table.values[0].tolist() == [5, 7]
    for source, words in (
        (np.ma.masked_equal([[1], [999]], 999), "row 2 of '0' is empty"),
        ({"a": [10**30]}, "no table"),
    ):
        with pytest.raises(BadInput, match=words):
            table_of(source)


def test_a_plain_array_has_numbered_columns():
    assert table_of(np.eye(3)[:, :2]).table.names == table_of([[1, 2]]).table.names == ("0", "1")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"a,b\n1,2\n,\n5,6\n", "row 2 of 'a' is empty"),
        (b"a,b\nx,2\ny,NA\n", "row 2 of 'b' is empty"),
        (b"a\n1\n\n3\n", "row 2 of 'a' is empty"),
        (b"a,b\nx,-inf\n", "row 1 of 'b' is infinite"),
        (as_parquet({"a": [True, None]}), "row 2 of 'a' is empty"),
        (saved(np.savez, a=[0, 0, np.nan]), "row 3 of 'a' is empty"),
        (b"a,a\n1,2\n", "two columns are called 'a'"),
        (b"a" * 129 + b"\n1\n", "1 to 128 characters"),
        (b"a,b\n", "no rows"),
        (saved(np.savetxt, np.eye(2), delimiter=","), "row of names"),
        (b"1;0,5\n2;1\n", "row of names"),
        (as_parquet(pa.table([[1], ["x"]], names=["a", "a"])), "two columns are called 'a'"),
        (b"a,b\nx,y\n", "no column of numbers"),
        (b"a,b\n1,2,3\n", "3 cells under 2 names"),
        (b"caf\x81\n1\n", "UTF-8"),
        (b"", "empty"),
        (b'{"a": [1]}', "JSON"),
        (gzip.compress(b"a\n1\n"), "gzip"),
        (pickle.dumps({"a": [1]}), "pickle"),
        (saved(np.save, np.eye(2)), "numpy.savez"),
        (saved(np.savez, a=[1], b=[1, 2]), "'a' has 1 and 'b' has 2"),
        (saved(pd.DataFrame({"a": [1]}).to_excel), "workbook"),
        (as_parquet(columns())[:-9], "cannot be read as Parquet"),
        (saved(np.savez, **columns())[:-99], "cannot be read as .npz"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals(data, words):
    with pytest.raises(BadInput) as caught:
        read(data)
    assert words in str(caught.value)


def test_a_declared_size_is_refused_before_anything_is_unpacked(monkeypatch):
    def npz(rows, count):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name in range(count):
                with archive.open(f"{name}.npy", "w") as member:
                    header = {"descr": "<f8", "fortran_order": False, "shape": (rows,)}
                    np.lib.format.write_array_header_1_0(member, header)
        return file.getvalue()

    monkeypatch.setattr(keeping, "cells_of", None)
    for data, words in (
        (npz(2**23 + 1, 1), "rows"),
        (npz(1, 1029), "columns"),
        (npz(2**23, 33), "cells"),
        (as_parquet({"a": np.zeros(2**23 + 1, bool)}), "rows"),
        (b"Title\n" + b"a " * 5000 + b"a\n" + b"1 " * 5000 + b"1\n", "columns"),
        (b"a," * 5000 + b"\n", "columns"),
        (as_parquet({f"x{n}": ["a"] for n in range(4113)}), "4,113 columns"),
    ):
        with pytest.raises(OverBudget, match=words):
            read(data)


def test_arrow_is_loaded_only_for_a_table():
    code = "import sys, jointrank.service.http.server; from jointrank import Client, Scanner; "
    code += "assert not {'pyarrow', 'pandas', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
