"""A study on the one-node cluster of `.ci/slurm`, and under the limits of a compute node."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from faults import LEVELS, assert_as_from_nothing, at_every_start, close_home, small_study
from support import CHECKOUT, command

from deltaml.runtime.threads import granted

pytestmark = pytest.mark.stress

WITNESS = """
import json, os, sys

def note(**facts):
    with open("witness.jsonl", "a") as file:
        print(json.dumps(facts), file=file)

def watch(event, arguments):
    if event == "open" and str(arguments[0]).endswith(("molecules.xyz", "energies.csv", "study.yaml")):
        note(forbidden=str(arguments[0]))
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "fcntl.flock", "fcntl.lockf"):
        note(forbidden=event)

if "SLURM_JOB_ID" in os.environ:
    sys.addaudithook(watch)
    if ".snakemake/scripts" in sys.orig_argv[-1]:
        rule = sys.orig_argv[-1].split(".")[-2]
        note(job=os.environ["SLURM_JOB_ID"], rule=rule, threads=int(os.environ["OMP_NUM_THREADS"]))
        if rule == "levels" and not os.path.exists("failed once"):
            open("failed once", "x").close()
            os._exit(1)
"""


@pytest.fixture
def cluster():
    """Only the test node will do: the tests submit nothing to a real cluster."""
    config = Path("/etc/slurm/slurm.conf")
    ours = "SLURM_CONF" not in os.environ and config.exists() and "ClusterName=deltaml\n" in config.read_text()
    if not ours or subprocess.run(["scontrol", "ping"], capture_output=True).returncode:
        pytest.skip("no Slurm test node answers: start one with `.ci/slurm start`")


def granted_to(job):
    shown = subprocess.run(["scontrol", "show", "job", job], capture_output=True, text=True, check=True).stdout
    return int(re.search(r"NumCPUs=(\d+)", shown)[1]), re.search(r"TimeLimit=(\S+)", shown)[1]


def test_a_study_on_slurm_agrees_with_a_local_one(cluster, tmp_path, monkeypatch):
    levels = LEVELS | {"gfn2": {"compute": "gfn2"}}
    study = small_study(tmp_path, levels=levels, baselines=[["pm7", "gfn2"]], models=["paper", "local"], sizes=[20])
    with monkeypatch.context() as patch:
        at_every_start(WITNESS, tmp_path, patch)
        close_home(tmp_path, patch)
        command(tmp_path, "run", "study.yaml", "--profile", "slurm", "--slurm-init-seconds-before-status-checks", "4")
    assert_as_from_nothing(study)

    notes = [json.loads(line) for line in (tmp_path / "witness.jsonl").read_text().splitlines()]
    assert not [note for note in notes if "forbidden" in note]
    assert sorted(note["rule"] for note in notes) == ["fits"] * 2 + ["levels"] * 3
    grants = [(note["rule"], note["threads"], *granted_to(note["job"])) for note in notes]
    assert {grant[1:3] for grant in grants if grant[0] == "fits"} == {(1, 1)}
    assert {grant[1:3] for grant in grants if grant[0] == "levels"} == {(min(16, granted()), 16)}
    first, _, retry = (grant[3] for grant in grants if grant[0] == "levels")
    assert retry > first


def test_a_job_without_the_plan_does_not_make_its_own(tmp_path):
    flags = ("--snakefile", CHECKOUT / "Snakefile", "--cores", "1", "--mode", "remote")
    assert "DELTAML_PLAN" in command(tmp_path, *flags, program="snakemake", succeeds=False).stderr
    assert not (tmp_path / "results").exists()


def test_neither_the_install_nor_the_home_folder_need_be_writable(tmp_path, monkeypatch):
    package = tmp_path / "install/deltaml"
    shutil.copytree(CHECKOUT / "src/deltaml", package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("profiles", "scripts", "workflow"):
        shutil.copytree(CHECKOUT / name, package / "_shipped" / name)
    shutil.copy(CHECKOUT / "Snakefile", package / "_shipped")
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()  # a file in its place stops root too
    installed = set(package.rglob("*"))
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    close_home(tmp_path, monkeypatch)
    small_study(tmp_path, levels=LEVELS | {"pm7": LEVELS["low"]})
    assert "MPLCONFIGDIR" not in command(tmp_path, "run", "study.yaml").stderr
    assert list((tmp_path / ".snakemake").rglob("*.nbi"))
    command(tmp_path, "train", "study.yaml", "-o", "model.h5")
    assert set(package.rglob("*")) == installed
