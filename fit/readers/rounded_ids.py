"""Notice ids that were stored as numbers and lost their last digits, which merges cases."""

import re
from collections.abc import Sequence

_SCIENTIFIC = re.compile(r"([1-9](?:[.,][0-9]+)?)([eE])\+([0-9]{1,3})")
_WHOLE = re.compile(r"([1-9][0-9]*)(?:[.,]0+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(\W)[0-9]{3}(?:\1[0-9]{3})+")  # with thousands marks
_KEPT_DIGITS = 15  # by a spreadsheet
_EXACT_DIGITS = 16  # a double holds no longer number exactly
_LONG_DIGITS = 12  # from which a spreadsheet shows an exponent
_FLOAT32_LIMIT = 2**24  # from which a 32-bit float stands for several whole numbers


def rounded_id(ids: Sequence[str], are_float32: bool) -> str | None:
    """Return one of these distinct ids that has been rounded, if any has."""
    if are_float32:
        return next((text for text in ids if text and abs(float(text)) >= _FLOAT32_LIMIT), None)
    short = dict[int, list[tuple[str, int]]]()  # those with an exponent and too few digits
    complete, long = set[int](), list[tuple[str, str]]()
    for text in ids:
        grouped = _GROUPED.fullmatch(text)
        if whole := _WHOLE.fullmatch(text.replace(grouped[1], "") if grouped else text):
            complete.add(len(whole[1]))
            long += [(text, whole[1][_KEPT_DIGITS:])] * (len(whole[1]) > _KEPT_DIGITS)
        elif number := _SCIENTIFIC.fullmatch(text):
            written, digits = sum(map(str.isdigit, number[1])), int(number[3]) + 1
            if digits > _EXACT_DIGITS or (number[2] == "E" and written < digits):
                return text
            if written < digits:
                short.setdefault(digits, []).append((text, written))
            else:
                complete.add(digits)
    # R writes the exact 100000 as 1e+05, and other programs drop an exact id's last zeros.
    for digits, alike in short.items():
        is_many = len(alike) > 1 and max(written for _, written in alike) > 2
        if digits not in complete and (digits >= _LONG_DIGITS or is_many):
            return alike[0][0]
    tails = "".join(tail for _, tail in long)
    return long[0][0] if len(tails) > 1 and not tails.strip("0") else None
