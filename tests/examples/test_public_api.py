"""Users copy the examples, so those import nothing internal."""

import re

from support.fit_logs import EXAMPLES


def test_the_examples_and_the_manual_import_only_the_public_api():
    root = EXAMPLES.parent
    files = [*EXAMPLES.rglob("*.py"), *EXAMPLES.rglob("*.md"), *root.glob("docs/*.md")]
    internal = re.compile(r"^\s*(?:from|import) jointrank\.", re.MULTILINE)
    assert len(files) > 30
    assert [file.name for file in files if internal.search(file.read_text(encoding="utf-8"))] == []
