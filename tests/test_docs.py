"""The manual against the product: its examples run, its studies and commands are valid, and its links resolve."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.spatial.distance import cdist
from support import CHECKOUT, command, published, write_study

import deltaml
from deltaml import shipped
from deltaml.cli.arguments import parse_arguments
from deltaml.jobs import launch
from deltaml.study.loading import load_study

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))]
HARTREE = 627.509474
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

pytestmark = pytest.mark.xdist_group("docs")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [text for found, text in FENCED.findall(page.read_text()) if found == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def shell(script, folder, **variables):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("DELTAML")} | variables
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    line = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, script + done.stderr


def python(page, folder):
    """The names that a page's Python examples leave."""
    names = {}
    with chdir(folder):
        exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    return names


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder of a reader who has followed the tutorial, with the results of step 3 kept as `first`."""
    folder, page = tmp_path_factory.mktemp("tutorial"), DOCS / "tutorial.md"
    python(page, folder)
    for script in blocks(page, "sh"):
        shell(script, folder)
        if "deltaml check" in script:
            shutil.copytree(folder / "results/study/tables", folder / "results/first/tables")
    return folder


def answers(folder):
    return pd.read_csv(folder / "answers.csv", index_col="id")["b3lyp"]


def test_the_tutorial_shows_the_study_and_the_errors_that_a_reader_gets(tutorial):
    page = DOCS / "tutorial.md"
    assert yaml.safe_load(blocks(page, "yaml")[0]) == yaml.safe_load((tutorial / "study.yaml").read_text())
    assert published(tutorial, "molecules", "first")["status"].value_counts().to_dict() == {
        "used": 120,
        "unlabelled": 40,
    }
    shown = {int(size): float(mae) for size, mae in re.findall(r"^\| (\d+) \| ([\d.]+) \|$", prose(page), re.M)}
    curve = published(tutorial, "learning_curves", "first")
    assert shown == pytest.approx(dict(zip(curve["size"], curve["mae"], strict=True)), rel=0.1)
    for name in re.findall(r"`(results/[^`]*)`", prose(page)):
        assert (tutorial / name).exists(), name


def test_the_tutorial_predicts_and_screens_molecules_whose_labels_it_never_saw(tutorial):
    labelled = pd.read_csv(tutorial / "energies.csv")["id"]
    assert labelled.nunique() == len(labelled) == 130
    predicted, screened = pd.read_csv(tutorial / "predictions.csv"), published(tutorial, "screening", "study")
    assert (len(predicted), len(screened)) == (20, 30)
    assert screened["predicted"].is_monotonic_increasing
    both = pd.concat([predicted, screened]).set_index("id")
    truth = answers(tutorial)[both.index] * HARTREE
    assert set(both.index).isdisjoint(labelled)
    assert (both["predicted"] - truth).abs().mean(skipna=False) < 1.2
    assert truth.between(both["lower"], both["upper"]).mean() > 0.7


def test_the_python_examples_agree_with_the_commands(tutorial):
    names = python(DOCS / "python.md", tutorial)
    by_command = pd.read_csv(tutorial / "predictions.csv")
    for name, column in {"values": "predicted", "lower": "lower", "upper": "upper"}.items():
        np.testing.assert_allclose(names[name] * HARTREE, by_command[column], rtol=0, atol=0.02)
    apart = cdist([[0, 0], [1, 2]], [[0, 0], [1, 1], [3, 0]], "cityblock")
    np.testing.assert_allclose(names["kernel"], np.exp(-apart / 2), atol=1e-7)


def test_the_model_file_is_read_as_its_page_shows(tutorial, capsys):
    python(DOCS / "model-file.md", tutorial)
    assert "'count': 130" in capsys.readouterr().out


def test_the_rule_graph_is_the_workflows(tmp_path):
    keys = {"geometry": "pm7", "features": ["pm7"], "models": ["local"], "screen": {}, "explore": {}}
    keys |= {"molecules": {"dataset": "qm9", "first": 3000}, "levels": {}, "targets": ["b3lyp_h"], "sizes": [2200]}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys | {"memory": "0.03 GB"}))
    dot = command(tmp_path, "run", "study.yaml", "--rulegraph").stdout
    rules = dict(re.findall(r'(\d+)\[label = "([a-z]+)', dot))  # explore_maps and the like count as explore
    real = {(rules[a], rules[b]) for a, b in re.findall(r"(\d+) -> (\d+)", dot) if rules[b] not in ("all", rules[a])}
    (chart,) = blocks(DOCS / "architecture.md", "mermaid")
    drawn = {
        (a, b)
        for sources, sinks in re.findall(r"^ +(.+) --> (.+)$", chart, re.M)
        for a in sources.split(" & ")
        for b in sinks.split(" & ")
    }
    assert drawn == real
    declared = "".join(path.read_text() for path in CHECKOUT.glob("workflow/rules/*.smk"))
    assert set(re.findall(r"^rule (\w+):", declared, re.M)) <= set(rules.values())


@pytest.mark.stress
def test_another_package_adds_a_calculator_and_models(tmp_path, monkeypatch):
    page, site = DOCS / "architecture.md", tmp_path / "site"
    (metadata := site / "my_methods-1.0.dist-info").mkdir(parents=True)
    (site / "my_methods.py").write_text("\n".join(blocks(page, "python")))
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-methods\nVersion: 1.0\n")
    with (metadata / "entry_points.txt").open("w") as file:
        for group, names in tomllib.loads(*blocks(page, "toml"))["project"]["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {value}" for name, value in names.items()), sep="\n", file=file)
    keys = {"targets": ["b3lyp_e"], "baselines": ["none", "gfn1"], "models": ["histogram", "cauchy"]}
    keys |= {"molecules": {"dataset": "qm9", "first": 60}, "validation": {"outer": 2}, "sizes": [28]}
    write_study(tmp_path, 5, levels={"gfn1": {"compute": "my-gfn1", "accuracy": "0.5"}}, **keys)

    with monkeypatch.context() as installed:
        installed.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        command(tmp_path, "run", "study.yaml")
        command(tmp_path, "train", "study.yaml", "--model", "histogram", "-o", "model.h5")
        command(tmp_path, "predict", "model.h5", "molecules.xyz", "-o", "out.csv")
    errors = published(tmp_path, "learning_curves").set_index(["model", "baseline", "size"])["mae"]
    for model in ("histogram", "cauchy"):
        assert errors[model, "gfn1", 28] < errors[model, "none", 28] < errors[model, "none", 0]
    assert '"accuracy": 0.5' in (tmp_path / "results/trial/provenance.json").read_text()
    assert pd.read_csv(tmp_path / "out.csv")["status"].tolist() == ["ok"] * 5
    refusal = command(tmp_path, "predict", "model.h5", "molecules.xyz", "-o", "out.csv", succeeds=False).stderr
    assert "cannot use the model" in refusal


def check_study(text, folder, overrides=None):
    """Load a study, or part of one with the rest supplied, among empty files of the names that it gives."""
    given = yaml.safe_load(text)
    if "molecules" not in given:
        levels = {name: {"column": name} for name in given.get("goal", {}).get("costs", ["high", "low"])}
        rest = {"molecules": {"path": "molecules.xyz"}, "levels": levels}
        rest["targets"] = list(given.get("levels", levels))[:1]
        text += yaml.safe_dump({key: value for key, value in rest.items() if key not in given})
    for name in re.findall(r"\b(?:path|table): ([^\s,}]+)", text):
        (folder / name).touch()
    (folder / "study.yaml").write_text(text)
    return load_study(folder / "study.yaml", overrides, to_run=False)


@each_page
def test_studies_are_valid(page, tmp_path):
    for text in blocks(page, "yaml"):
        assert set(yaml.safe_load(text)) <= check_study(text, tmp_path).model_fields_set


def command_lines(page):
    """The words after `deltaml`, in shell blocks and in the text. A name alone, or a usage, shows no whole line."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    lines += [span for span in spans if not re.match(r"deltaml (sha256 |model$)", span)]  # marks in our files
    for line in lines:
        if found := re.match(r"(?:\S*/)?deltaml ([^|>]*)", line):
            usage = re.sub(r"\[(-[^\]]*|[A-Z]+)\]", r"\1", found[1])
            yield [{"N": "2", "STUDY": "study.yaml"}.get(word, word) for word in shlex.split(usage, comments=True)]


@each_page
def test_commands_are_valid(page, tmp_path, capsys):
    for words in command_lines(page):
        if all(word.startswith("-") for word in words[1:]):  # a mention: the command and its flags must exist
            with pytest.raises(SystemExit, match=r"^0$"):
                parse_arguments([words[0], "--help"])
            usage = capsys.readouterr().out
            assert words[0] == "run" or set(words[1:]) <= set(re.findall(r"--?[\w-]+", usage)), words
            if words[0] != "run":
                continue
        options = parse_arguments(words)
        overrides = launch._overrides(launch._parsed(options.others)[1].config) if options.others else {}
        study = getattr(options, "study", Path("study.yaml"))
        if study.suffix and study.parent == Path():  # the reader's own file
            check_study("name: own\n", tmp_path, overrides)
        else:
            assert load_study(CHECKOUT / shipped.study_file(study), overrides, to_run=False).name


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_citation_names_this_release():
    cited = yaml.safe_load((CHECKOUT / "CITATION.cff").read_text())
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert (cited["title"], cited["version"], cited["license"]) == (
        project["name"],
        deltaml.__version__,
        project["license"],
    )
