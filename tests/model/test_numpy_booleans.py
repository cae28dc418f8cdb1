"""NumPy's booleans, which add and negate otherwise than Python's, whether constant or not."""

import numpy as np
import pytest
from support.model_programs import on_engine

from jointrank import trace
from jointrank.model.compiler import compile_model
from jointrank.model.errors import ModelError
from jointrank.model.gather import model_text

HEAD = """\
import numpy as np
W = np.array([0.5, 0.3, 1.0])
FLAGS = W > 0.4
def path(random):
    u, i, z = random.random(), random.integers(2), random.normal(size=2)
"""
BOOLEANS = [
    "W[0] > 0",
    "W[0] < 0",
    "FLAGS[0]",
    "np.bool_(True)",
    "np.isfinite(1.0)",
    "FLAGS.any()",
    "FLAGS[0] == FLAGS[2]",
    "FLAGS[0] * 3 > 1",
    "abs(FLAGS[0])",
    "z[0] > 0",
    "u * W[2] > 0.5",
    "(u > 0.5) & FLAGS[0]",
    "FLAGS[0] if u > 0.5 else FLAGS[1]",
    "[FLAGS[0], FLAGS[1]][i]",
    "u > 0.5 and FLAGS[0]",
]
SAME = """
    B * B; B & True; B ^ B; B + 1; 2 - B; B * 0.5; B / 2; sum([B, B]); np.sum([B, B]); int(B) + B
    bool(B) + bool(B); (not B) + (not B); (B in [True]) + (B in [True]); ((B,) == (1,)) + True
    max(B, B); [3, 4][int(B)]; (1 if B else 2); (B or 5) * 2
"""
REFUSED = ["B + B", "B + True", "B - B", "-B", "+B", "B is True", "sum([B], B)"]


def text_of(expressions):
    return f"{HEAD}    return {{'x': [{', '.join(expressions)}], 'u': u}}\n"


def test_what_is_taken_gives_numpys_value(compiled_engine):
    forms = [form for line in SAME.strip().splitlines() for form in line.split(";")]
    taken = [form.replace("B", f"({each})") for form in forms for each in BOOLEANS]
    taken += [f"~({each})" for each in BOOLEANS[:-1]] + ["f'{FLAGS[0]}' == 'True'"]
    text = text_of(taken)
    assert on_engine(compiled_engine, text, "u", 8) == [trace(text, path) for path in range(8)]


@pytest.mark.parametrize("boolean", BOOLEANS)
@pytest.mark.parametrize("form", REFUSED)
def test_what_numpy_does_not_count_is_refused(form, boolean):
    with pytest.raises(ModelError, match="NumPy"):
        compile_model(text_of([form.replace("B", f"({boolean})")]))


WET = np.float64(0.7) > 0.5


def test_a_function_keeps_the_type_of_its_constant():
    def path(random):
        return {"x": WET + WET + random.random()}

    with pytest.raises(ModelError, match="NumPy does not treat two booleans as numbers"):
        compile_model(model_text(path))
