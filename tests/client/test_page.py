"""The examples in docs/python.md run, and the page leaves nothing out."""

import re
from pathlib import Path

import pytest

import jointrank

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("example", EXAMPLES, ids=["scanner", "client", "async"])
def test_an_example_runs(example, server, monkeypatch, capsys):
    monkeypatch.setenv("JOINTRANK_API_KEY", "writer")
    exec(example.replace("http://127.0.0.1:8000", server.url), {})
    assert "['" in capsys.readouterr().out


def test_every_method_and_error_is_on_the_page():
    methods = {f"{name}(" for name in vars(jointrank.Client) if not name.startswith("_")}
    public = (getattr(jointrank, name) for name in jointrank.__all__)
    errors = {f"`{kind.__name__}`" for kind in public if Exception in getattr(kind, "__mro__", ())}
    assert {name for name in methods | errors if name not in PAGE} == set()
