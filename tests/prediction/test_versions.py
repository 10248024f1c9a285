"""Models that were trained before a calculator was corrected."""

import numpy as np
import pytest
from faults import at_every_start
from support import _qm9_head, g2, write_study, write_xyz

from deltaml.levels.calculators.builtin import CORRECTIONS
from deltaml.molecules.molecule import Molecule
from deltaml.storage import hdf

UNCORRECTED = """
import sys
from dataclasses import replace

if "serve" in sys.orig_argv[-1]:
    from deltaml.levels.calculators.builtin import CORRECTIONS, Mopac, PySCF

    def uncorrected(run):
        return lambda self, *arguments: run(replace(self, reverted=frozenset(CORRECTIONS)), *arguments)

    Mopac.run, PySCF.run = uncorrected(Mopac.run), uncorrected(PySCF.run)
"""


def earlier_model(folder, deltaml_in, molecules, baseline, **keys):
    """The record of a model whose calculator lacked the corrections, and its predictions for the training molecules."""
    levels = {"low": baseline, "high": {"column": "high"}}
    write_study(folder, 2, levels=levels, baselines=["low"], models=["paper"], **keys)
    write_xyz(folder / "molecules.xyz", molecules, lambda m: f"id={m.id} high={-75 * np.ptp(m.positions)}")
    with pytest.MonkeyPatch.context() as patch:
        at_every_start(UNCORRECTED, folder, patch)
        deltaml_in(folder, "train", "study.yaml", "-o", "m.h5")
        predicted = deltaml_in(folder, "predict", "m.h5", "molecules.xyz", "-o", "then.csv")["predicted"]
    record = hdf.read(folder / "m.h5")
    record["notes.probes"]["corrections"] = []
    return record, predicted


def test_a_stalled_probe_does_not_refuse_a_model_but_another_program_does(tmp_path, deltaml_in, capsys):
    molecules = [_qm9_head()[index] for index in range(120, 130)]
    assert "dsgdb9nsd_000130" in [molecule.id for molecule in molecules]  # which stalls 0.5 kcal/mol up
    record, _ = earlier_model(tmp_path, deltaml_in, molecules, {"compute": "pm7"}, geometry="pm7")
    record["notes.probes"]["places"] = list(range(len(molecules)))
    write_xyz(tmp_path / "one.xyz", [g2("CH3CH2OH")])
    arguments = "predict", "m.h5", "one.xyz", "-o", "out.csv"

    hdf.write(tmp_path / "m.h5", record)
    assert deltaml_in(tmp_path, *arguments)["status"][0] == "ok"

    record["notes.calculators"] = {"pm7": "mopactools 0.0, revision 2"}
    hdf.write(tmp_path / "m.h5", record)
    deltaml_in(tmp_path, *arguments)
    assert "keep their values" in capsys.readouterr().err

    hdf.write(tmp_path / "m.h5", record | {"task.train.baselines": record["task.train.baselines"] + 0.1})
    with pytest.raises(SystemExit, match=r"moved by up to 0\.1 "):
        deltaml_in(tmp_path, *arguments)


@pytest.mark.parametrize(
    ("numbers", "length", "baseline"),
    [
        ([22, 8], 1.6, {"compute": "hf"}),
        ([1, 1], 0.7, {"compute": "wb97x", "dispersion": "d4"}),
    ],
)
def test_a_model_keeps_the_offsets_that_it_has_learnt(tmp_path, deltaml_in, numbers, length, baseline):
    """Titanium's first SCF solution can be 5 kcal/mol too high here, and the D4 parameters move H2 by 0.1."""
    lengths = length + 0.02 * np.arange(10)
    molecules = [Molecule(f"m{r:.2f}", np.array(numbers), np.array([[0, 0, 0], [0, 0, r]])) for r in lengths]
    baseline = baseline | {"basis": "sto-3g"}
    keys = {"validation": {"group": "geometry"}}
    record, then = earlier_model(tmp_path, deltaml_in, molecules, baseline, **keys)
    hdf.write(tmp_path / "m.h5", record)
    write_xyz(tmp_path / "one.xyz", molecules[:1])
    now = deltaml_in(tmp_path, "predict", "m.h5", "one.xyz", "-o", "now.csv")["predicted"]
    assert now[0] == pytest.approx(then[0], abs=1e-3)

    record["notes.probes"]["corrections"] = list(CORRECTIONS)
    hdf.write(tmp_path / "m.h5", record)
    corrected = deltaml_in(tmp_path, "predict", "m.h5", "one.xyz", "-o", "now.csv")["predicted"]
    assert abs(corrected[0] - then[0]) > 0.05 or 22 in numbers  # rounding decides on an atom's first solution
