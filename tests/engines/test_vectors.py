import copy

import pytest
from support.vector_cases import CASES, case_id, check_case, is_example

pytestmark = pytest.mark.slow


def is_small(case):
    """Whether plain Python answers it in a moment."""
    if is_example(case):
        return False
    paths = case["expect"]["paths"] * case["expect"]["scenarios"]
    return (
        paths * (case["board"]["steps"] + 10) <= 100_000 and len(case["board"]["conditions"]) <= 100
    )


SMALL = [case for case in CASES if is_small(case)]


@pytest.mark.parametrize("case", SMALL, ids=case_id)
def test_small_boards(engine, case):
    check_case(engine, case)


@pytest.mark.parametrize("case", [case for case in CASES if not is_small(case)], ids=case_id)
def test_large_boards(compiled_engine, case):
    check_case(compiled_engine, case)


@pytest.mark.parametrize("field", ["hash", "masks_hash", "ranked", "cut_short", "results"])
def test_a_wrong_expectation_is_noticed(cpu_engine, field):
    case = copy.deepcopy(SMALL[-1])
    case["expect"][field] = "something else"
    with pytest.raises(AssertionError, match=f"^{field} is"):
        check_case(cpu_engine, case)
