"""Command lines, shipped studies, the linter, and the workflow as a module."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from faults import at_every_start
from support import CHECKOUT, command, published, write_study

from deltaml import shipped
from deltaml.cli.arguments import parse_arguments
from deltaml.errors import Refusal
from deltaml.study.loading import load_study

PLAIN = ("--snakefile", CHECKOUT / "Snakefile", "--cores", "1", "--configfile", "study.yaml")

PARENT = """
from deltaml.shipped import ROOT

module first:
    snakefile: str(ROOT / "Snakefile")
    config: {"study": "study.yaml", "unit": "kJ/mol"}

module second:
    snakefile: str(ROOT / "Snakefile")
    config: config

use rule * from first as first_*
use rule * from second as second_*

rule ours:
    default_target: True
    input: "results/trial/tables/shifts.csv"
    output: "copy.csv"
    shell: "cp {input} {output}"
"""


@pytest.mark.parametrize(
    ("line", "study", "others"),
    [
        ("run", "default", ""),
        ("run --config a=b c=d", "default", "--config a=b c=d"),
        ("run -c 2 --until fits", "default", "--until fits"),
        ("run -n isomers", "isomers", "-n"),
        ("run mine --until fits", "mine", "--until fits"),
        ("train -o model.h5", "default", ""),
    ],
)
def test_the_study_is_told_from_the_values_of_flags(line, study, others):
    options = parse_arguments(line.split())
    assert (options.study, options.others) == (Path(study), others.split())


def test_a_study_after_a_flag_is_not_passed_over_for_the_default(capsys):
    with pytest.raises(SystemExit):
        parse_arguments(["run", "--profile", "slurm", "mine.yaml"])
    assert "name the study before" in capsys.readouterr().err


def test_shipped_studies_go_by_name_unless_a_file_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in shipped.studies():
        assert load_study(Path(name)).name == name
    Path("here.tar").touch()
    assert load_study(Path("isomers"), {"molecules": {"source": "here.tar"}}).molecules.source == tmp_path / "here.tar"
    with pytest.raises(Refusal, match="Did you mean `isomers`"):
        load_study(Path("isomer"))
    write_study(tmp_path).rename("isomers")
    assert load_study(Path("isomers")).name == "trial"


def test_help_loads_nothing_but_the_standard_library():
    code = "import sys; old = {*sys.modules}; import deltaml.cli.arguments as a; a.build_parser();"
    code += " print(*{*sys.modules} - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"deltaml"}


def test_real_space_without_pyscf_gives_the_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("pyscf", "deltaml.realspace"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyscf", None)
    with pytest.raises(ImportError, match="pip install pyscf"):
        import deltaml.realspace  # noqa: F401


@pytest.mark.parametrize(
    "name", ["..", "../up", "/up", "a/../../up", "a\\b", ".cache", "~", "{name}", "a{b}", "<results>", "a\n", "$(a)"]
)
def test_a_name_is_one_plain_folder(tmp_path, name):
    study = tmp_path / (name.replace("/", "_") + ".yaml")
    study.write_text("molecules: {dataset: qm9}\ntargets: b3lyp_h")
    assert re.fullmatch(r"\w[\w-]*", load_study(study).name)
    with pytest.raises(Refusal, match="cannot name a folder"):
        load_study(study, {"name": name})


def test_a_wildcard_cannot_leave_its_folder(tmp_path):
    write_study(tmp_path, sizes=[])
    target = f"results/trial/work/splits/../../../../up-{'0' * 16}.json"
    assert "No rule to produce" in command(tmp_path, target, *PLAIN, program="snakemake", succeeds=False).stderr
    assert not list(tmp_path.glob("up*"))


def test_the_linter_finds_nothing(tmp_path):
    write_study(tmp_path, explore={})
    assert "Congratulations" in command(tmp_path, *PLAIN, "--lint", program="snakemake").stderr


def test_another_workflow_uses_two_studies_as_modules(tmp_path):
    write_study(tmp_path, sizes=[])
    (tmp_path / "Snakefile").write_text(PARENT)
    flags = ("--cores", "1", "--configfile", "study.yaml")
    assert "its own `name`" in command(tmp_path, *flags, program="snakemake", succeeds=False).stderr
    flags += ("--config", "name=other", "--until", "ours", "second_molecules", "--", "ours", "second_all")
    command(tmp_path, *flags, program="snakemake")
    assert (tmp_path / "copy.csv").read_text() == (tmp_path / "results/trial/tables/shifts.csv").read_text()
    energies = published(tmp_path, "molecules")
    given = [float(line.split(",")[2]) for line in (tmp_path / "energies.csv").read_text().splitlines()[1:]]
    assert energies["high"].tolist() == pytest.approx([4.184 * value for value in given])
    assert "60 used" in next(tmp_path.glob("results/other/logs/molecules/*.log")).read_text()


def test_a_killed_job_is_named_with_its_cause_and_its_log(tmp_path, monkeypatch):
    write_study(tmp_path, sizes=[])
    at_every_start(
        "import os, sys\nif '.molecules.py' in sys.orig_argv[-1]: os.kill(os.getpid(), 9)", tmp_path, monkeypatch
    )
    lines = command(tmp_path, "run", "study.yaml", succeeds=False).stderr.splitlines()
    assert re.search(r"`molecules` failed: .*out of memory\. See results/trial/logs/molecules/", lines[-2])
    assert len(lines) <= 4
    assert "Error in rule molecules" in (tmp_path / lines[-1].rpartition(" ")[2]).read_text()
