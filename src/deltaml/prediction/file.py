"""A trained model as one HDF5 file. Each field is stored under its dotted name, so the layout follows the classes."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from ase.data import chemical_symbols

from deltaml.errors import Refusal
from deltaml.fits.task import Prior
from deltaml.models import MODELS
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import pack, unpack
from deltaml.prediction.trained import Trained
from deltaml.storage import hdf
from deltaml.storage.hdf import Record
from deltaml.study.schema import Study

FORMAT = "deltaml model"
VERSION = 2
"""Raise it with any change to what is stored, or to what a stored array means."""


def save(trained: Trained, path: Path) -> None:
    """Write the model, whole or not at all."""
    record = {
        name: value for field in fields(trained) for name, value in _flat(field.name, getattr(trained, field.name))
    }
    turned = [name for name, value in record.items() if isinstance(value, np.ndarray) and np.isfortran(value)]
    seen = trained.elements[trained.task.train.counts.any(axis=0)]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"deltaml {version('deltaml')}",
        "units": {"energy": "kcal/mol", "length": "angstrom"},
        "seen_elements": [chemical_symbols[number] for number in seen],
        "transposed": turned,
    }
    hdf.write(path, header | record | {name: record[name].T for name in turned})


def load(path: Path) -> Trained:
    """Read a model. Its arrays are read-only views of the mapped file."""
    record = _checked(path)
    try:
        record |= {name: record[name].T for name in record["transposed"]}
        return _built(Trained, "", record)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise Refusal(f"{path}: this deltaml cannot use the model ({cause}). Upgrade, or train it again") from None


def _checked(path: Path) -> Record:
    foreign = Refusal(f"{path}: not a model file. `deltaml train STUDY -o MODEL.h5` writes one")
    if not path.is_file():
        raise foreign if path.exists() else Refusal(f"{path}: no such file")
    try:
        record = hdf.read(path)
    except hdf.Damaged:
        with path.open("rb") as handle:
            if handle.read(14) != b"deltaml sha256":
                raise foreign from None
        raise Refusal(f"{path}: damaged or edited: it does not match its checksum. Copy or train it again") from None
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") if error.errno else foreign from None
    except (AttributeError, LookupError, TypeError, ValueError):
        raise foreign from None
    if str(record.get("format")) != FORMAT or not isinstance(record.get("version"), int):
        raise foreign
    if not 1 <= record["version"] <= VERSION:
        remedy = "Upgrade deltaml" if record["version"] > VERSION else "Train the model again"
        raise Refusal(f"{path}: format version {record['version']}, but this deltaml reads {VERSION}. {remedy}")
    return record


def _parts(kind: Any) -> list[str]:
    """The fields of a dataclass or named tuple; none for anything else."""
    return [field.name for field in fields(kind)] if is_dataclass(kind) else list(getattr(kind, "_fields", ()))


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Study):
        study = value.model_dump(mode="json", exclude_unset=True)
        for source in (*study["levels"].values(), *study["molecules"].values()):
            if isinstance(source, dict) and source.get("table"):
                source["table"] = Path(source["table"]).name
        yield name, study
    elif isinstance(value, list) and value and isinstance(value[0], Molecule):
        yield from _flat(name, pack(value))
    elif parts := _parts(type(value)):
        for part in parts:
            yield from _flat(f"{name}.{part}", getattr(value, part))
    elif isinstance(value, dict):
        yield from ((f"{name}.{key}", item) for key, item in value.items())
    else:
        yield name, value.item() if isinstance(value, np.generic) else value


def _built(kind: Any, name: str, record: Record) -> Any:
    prefix = f"{name}." if name else ""
    if kind is Study:
        return Study.model_validate(record[name])
    if name in record:
        return record[name]
    if isinstance(kind, UnionType):
        kind = next(member for member in get_args(kind) if member is not NoneType)
    if kind is Prior:
        kind = MODELS[record["study"]["models"][0]].stage("fits").Prior
    if kind == list[Molecule]:
        return unpack(_built(Record, name, record))
    if get_origin(kind) is dict:
        return {key.removeprefix(prefix): value for key, value in record.items() if key.startswith(prefix)}
    if parts := _parts(kind):
        hints = get_type_hints(kind)
        return kind(**{part: _built(hints[part], prefix + part, record) for part in parts})
    raise ValueError(f"`{name}` is missing")
