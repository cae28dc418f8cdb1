import gzip
import json

from support.fit_logs import EXAMPLES, GENERATOR, SYNTHETIC

from jointrank.fit.fitting import fit_board
from jointrank.fit.readers.case_format import CaseFormat
from jointrank.fit.readers.cases import read_cases


def test_the_shipped_files_are_what_the_generator_writes(tmp_path):
    GENERATOR["write"](tmp_path)
    for name in ("games.jsonl.gz", "tickets.csv", "odds.csv"):
        unpack = gzip.decompress if name.endswith(".gz") else bytes
        assert unpack((tmp_path / name).read_bytes()) == unpack((SYNTHETIC / name).read_bytes())


def test_the_incident_template_names_counters_that_a_csv_log_has(tmp_path):
    states = ["New", "Awaiting User Info", "Awaiting Vendor", "Closed"]
    rows = [f"I1,{state},Group {n},29/2/2016 0{n}:00" for n, state in enumerate(states)]
    (tmp_path / "log.csv").write_text("\n".join(["number,state,group,at", *rows]))
    log = read_cases(tmp_path / "log.csv", CaseFormat("number", "state", "group", "at"))
    template = json.loads((EXAMPLES / "incidents" / "template.json").read_text())
    assert fit_board(log.totals, template=template).board["conditions"] == template["conditions"]
