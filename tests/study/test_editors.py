import json

import jsonschema
import pytest
import yaml

from deltaml import shipped
from deltaml.study.editors import json_schema

SCHEMA = json.loads(shipped.SCHEMA.read_text())
QM9 = "molecules: {dataset: qm9}\n"


def fits(text):
    return jsonschema.Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))


def test_the_shipped_schema_is_current():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert json_schema() == SCHEMA, "run `make schema`"


@pytest.mark.parametrize("name", shipped.studies())
def test_it_accepts_every_shipped_study(name):
    assert fits(shipped.studies()[name].read_text())


def test_it_accepts_the_short_forms():
    assert fits(QM9 + "targets: a\nbaselines: a+b\nsizes: 10\nmodels: local\nmemory: 4\nvalidation: {group: family}")
    assert fits("molecules: {path: a.xyz, charge: q, multiplicity: 2}\nmemory: 9 MB\nexplore: {classes: c, maps: pca}")


@pytest.mark.parametrize(
    "keys",
    ["size: [10]", "sizes: [1]", "models: [lokal]", "models: []", "geometry: hf", "levels: {a: {colum: b}}", "unit: K"],
)
def test_it_marks_mistakes(keys):
    assert fits(QM9)
    assert not fits(QM9 + keys)
