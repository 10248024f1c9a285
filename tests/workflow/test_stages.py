"""Each job computes the results of its own rule, and takes all others from the cache."""

import re
from collections import defaultdict

from support import command, write_study

OWN_STAGE = {"relax": "levels", "solves": "fits"}


def test_no_job_computes_another_stages_work(tmp_path):
    keys = {
        "molecules": {"dataset": "qm9", "sample": 40},
        "geometry": "pm7",
        "levels": {"gfn2": {"compute": "gfn2"}, "am1": {"compute": "am1", "geometry": "as_given"}},
        "targets": ["b3lyp_h"],
        "baselines": ["am1", "gfn2"],
        "models": ["local"],
        "sizes": [15],
        "validation": {"outer": 2, "order": "selected"},
        "screen": {"train": 20},
        "explore": {"maps": "pca"},
    }
    command(tmp_path, "run", write_study(tmp_path, 2, **keys))
    computed = defaultdict(set)
    for log in tmp_path.glob("results/trial/logs/*/*.log"):
        rule, text = log.parent.name.partition("_")[0], log.read_text()
        computed[rule] |= set(re.findall(r"computed \S*\.cache/(\w+)/", text))
        computed[rule] |= {"levels" for _ in re.findall(r"computed \S+ \w+ for \d+ molecules", text)}
    stages = ("relax", "levels", "splits", "descriptors", "kernels", "fits", "explore")
    assert {rule: found for rule, found in computed.items() if found} == {
        rule: {OWN_STAGE.get(rule, rule)} for rule in stages
    }
