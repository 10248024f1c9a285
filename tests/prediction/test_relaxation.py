"""A `geometry` protocol never reports one structure under the id of another."""

from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from hypothesis import given
from hypothesis import strategies as st
from support import g2, pipeline_of, small_molecules, write_study, write_xyz

import deltaml
from deltaml.molecules.internals import Internals


@given(st.floats(-170, 170))
def test_the_twist_is_the_one_that_ase_applied(angle):
    ethanol = g2("CH3CH2OH")
    atoms = Atoms(ethanol.numbers, ethanol.positions)
    atoms.rotate_dihedral(2, 1, 0, 6, angle, indices=[6, 7, 8])
    atoms.rotate(40, (1, 2, 3))
    internals = Internals(ethanol)
    assert internals.largest_twist(ethanol.positions, atoms.positions) == pytest.approx(abs(angle), abs=1e-6)

    framed = internals.with_frame_of(atoms.positions * 1.03)
    assert internals.lengths(framed) == pytest.approx(1.03 * internals.lengths(ethanol.positions), abs=2e-3)
    assert internals.largest_twist(ethanol.positions, framed) < 2


def test_a_barrier_is_right_or_absent(computed, shared, deltaml_in):
    folder = shared / "cases/predictions/barriers"
    found = deltaml_in(
        computed, "reactions", "model.h5", folder / "species.xyz", folder / "barriers.csv", "-o", "o.csv"
    )
    assert "like a transition state" in found["status"][14] and "as_given" in found["status"][14]
    assert "became the same structure" in found["status"][2] or "became the same structure" in found["status"][3]
    assert found["predicted"][[2, 3, 5, 6, 12, 13, 14]].isna().all()
    assert (found["predicted"][[0, 1, 4, 7, 15]] > 0.02).all()  # in eV: saddle points that symmetry holds


def test_a_scan_is_not_ranked_as_one_minimum(computed, shared, deltaml_in):
    scan = shared / "cases/predictions/other_geometry/ethane.xyz"
    found = deltaml_in(computed, "rank", "model.h5", scan, "-o", "o.csv")
    assert found["status"].str.contains("became the same structure").any()


def test_frames_of_a_trajectory_get_no_number(computed, shared, deltaml_in, tmp_path):
    frames = deltaml.read_molecules(shared / "data/rmd17/ethanol-test.xyz.xz", ids="frame")[:6]
    write_xyz(tmp_path / "frames.xyz", [*frames, g2("CH3OCH3")])
    found = deltaml_in(computed, "predict", "model.h5", tmp_path / "frames.xyz", "-o", "o.csv")
    assert found["status"].str.contains("frame of a trajectory").tolist() == [True] * 6 + [False]
    assert found["predicted"].notna().tolist() == [False] * 6 + [True]


def test_a_study_drops_a_transition_state(shared, tmp_path):
    species = {m.id: m for m in deltaml.read_molecules(shared / "cases/predictions/barriers/species.xyz")}
    study = write_study(tmp_path, 8, geometry="pm7", sizes=[])
    molecules = small_molecules(8)
    for place, name in enumerate(["BHROT27_acetamide_TS1", "BHROT27_acetamide_RC"]):
        molecules[place] = replace(species[name], id=molecules[place].id)
    write_xyz(tmp_path / "molecules.xyz", molecules)
    status = pipeline_of(study).dataset.status
    assert "like a transition state" in status[0] and status[1:] == ["used"] * 7


def test_force_field_minima_get_numbers(computed, deltaml_in, tmp_path):
    chem = pytest.importorskip("rdkit.Chem.AllChem")
    molecules = []
    for smiles in ("CCCC", "CCCO", "CC(=O)NC", "OCCO", "C1CCCC1", "COC=O", "NCC#N", "CC(C)C=O"):
        graph = chem.AddHs(chem.MolFromSmiles(smiles))
        chem.EmbedMolecule(graph, randomSeed=1)
        chem.MMFFOptimizeMolecule(graph, maxIters=2000)
        numbers = np.array([atom.GetAtomicNum() for atom in graph.GetAtoms()])
        molecules.append(deltaml.Molecule(f"m{len(molecules)}", numbers, graph.GetConformer().GetPositions()))
    write_xyz(tmp_path / "mmff.xyz", molecules)
    assert set(deltaml_in(computed, "predict", "model.h5", tmp_path / "mmff.xyz", "-o", "o.csv")["status"]) == {"ok"}
