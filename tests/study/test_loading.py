import pytest

from deltaml.errors import Refusal
from deltaml.study.loading import load_study

QM9 = "molecules: {dataset: qm9}\n"


def load(tmp_path, text):
    (tmp_path / "my study.yaml").write_text(text)
    return load_study(tmp_path / "my study.yaml")


def test_every_problem_is_listed_with_its_remedy(tmp_path):
    text = """
name: ../up
molecules: {path: absent.xyz, sampel: 3}
levels:
  pm7: {compute: pm77}
  low: {column: low, unit: kcal}
targets: [hihg]
baselines: [none, [pm7, lo]]
sizes: [100, -1]
validation: {outer: 1}
model: [paper]
"""
    with pytest.raises(Refusal) as refusal:
        load(tmp_path, text)
    lines = dict(line.strip().split(": ", 1) for line in str(refusal.value).splitlines()[1:])
    assert len(lines) == 10
    assert "`sample`" in lines["molecules.sampel"]
    assert "`models`" in lines["model"]
    assert "`pm7`" in lines["levels.pm7"]
    assert "`kcal/mol`" in lines["levels.low.unit"]
    assert "`low`" in lines["baselines.1.1"]
    assert {"name", "molecules.path", "targets.0", "sizes.1", "validation.outer"} < set(lines)


def test_scalars_mean_what_they_say(tmp_path):
    study = load(tmp_path, QM9 + "levels: {no: {compute: PM7}}\ntargets: b3lyp_h\nbaselines: [None, no]\ntimeout: 1e2")
    assert [recipe.baseline_label for recipe in study.recipes] == ["none", "no"]
    assert (study.name, study.timeout, study.levels["no"].compute) == ("my-study", 100, "pm7")
    assert load(tmp_path, QM9 + "name: 000010\ntargets: [b3lyp_h]").name == "000010"


@pytest.mark.parametrize(("written", "name"), [("", "my-study"), ("e\u0301tude", "\xe9tude")])
def test_names(tmp_path, written, name):
    assert load(tmp_path, f"{QM9}targets: [b3lyp_h]\nname: {written}").name == name


def test_pasted_no_break_spaces(tmp_path):
    text = "molecules:\n  dataset: qm9 # all\ntargets:\n- b3lyp_h \nbaselines:\n  - none\nsizes: [10, 20]\n"
    assert load(tmp_path, text.replace(" ", "\xa0")) == load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (QM9 + "sizes: [1]\nsizes: [2]", "line 3.*twice"),
        (QM9 + "targets: [a\n", "line 3"),
        ("molecules:\n\tdataset: qm9", "line 2.*tabs"),
        ("", "mapping"),
        ("\0", "UTF-8"),
        (QM9, "targets"),
        (QM9 + "targets: [b3lyp_gap]\nbaselines: [b3lyp_h]", "intensive"),
        (QM9 + "targets: [x]\nlevels: {x: {column: h, atomize: true}}", "atoms"),
    ],
)
def test_refusals(tmp_path, text, cause):
    with pytest.raises(Refusal, match=cause):
        load(tmp_path, text)
