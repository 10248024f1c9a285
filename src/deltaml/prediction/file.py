"""A trained model as one HDF5 file."""

from pathlib import Path

import numpy as np
from ase.data import chemical_symbols

from deltaml import __version__
from deltaml.errors import Refusal
from deltaml.prediction.layout import from_record, to_record
from deltaml.prediction.trained import Trained
from deltaml.prediction.upgrades import VERSION, upgraded
from deltaml.storage import hdf
from deltaml.storage.hdf import Record

FORMAT = "deltaml model"


def save(trained: Trained, path: Path) -> None:
    """Write the model, whole or not at all. Arrays in Fortran order are transposed, so that they can be mapped."""
    record = to_record(trained)
    transposed = [key for key, value in record.items() if isinstance(value, np.ndarray) and np.isfortran(value)]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"deltaml {__version__}",
        "units": {"energy": "kcal/mol", "length": "angstrom"},
        "seen_elements": [chemical_symbols[number] for number in sorted(trained.seen_elements)],
        "transposed": transposed,
    }
    hdf.write(path, header | record | {key: record[key].T for key in transposed})


def load(path: Path) -> Trained:
    """Read a model of any version up to ours. Its arrays are read-only views of the mapped file."""
    record = _checked(path)
    try:
        record |= {key: record[key].T for key in record["transposed"]}
        return from_record(upgraded(record))
    except KeyError as error:
        cause = f"`{error.args[0]}` is missing"
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = " ".join(line.strip() for line in str(error).splitlines()[:3]).partition(" [type=")[0]
    raise Refusal(f"{path}: this deltaml cannot use the model ({cause}). Upgrade, or train it again")


def _checked(path: Path) -> Record:
    foreign = Refusal(f"{path}: not a model file. `deltaml train STUDY -o MODEL.h5` writes one")
    if not path.is_file():
        raise foreign if path.exists() else Refusal(f"{path}: no such file")
    try:
        record = hdf.read(path)
    except hdf.Damaged:
        if not hdf.is_ours(path):
            raise foreign from None
        raise Refusal(f"{path}: damaged or edited: it does not match its checksum. Copy or train it again") from None
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") if error.errno else foreign from None
    except AttributeError, LookupError, TypeError, ValueError:
        raise foreign from None
    found = record.get("version")
    if str(record.get("format")) != FORMAT or not isinstance(found, int) or found < 1:
        raise foreign
    if found > VERSION:
        raise Refusal(f"{path}: format version {found}, but this deltaml reads up to {VERSION}. Upgrade deltaml")
    return record
