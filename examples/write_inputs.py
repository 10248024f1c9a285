"""Write the structures and labels of the three example studies beside them: `python examples/write_inputs.py`."""

import sys
from collections import defaultdict
from itertools import batched, product
from pathlib import Path

from ase import Atoms
from ase.build import molecule
from ase.data import s22
from ase.io import write

from deltaml.molecules import qm9
from deltaml.units import ENERGY

_S22_DISTANCES = (0.9, 1.0, 1.2, 1.5, 2.0)  # over the equilibrium one
_ROTORS = """CH3CH2OH CH3CH2NH2 CH3CH2OCH3 CH3CHO CH3COCH3 CH3COOH CH3CONH2 CH3OCH3 CH3OH H3CNH2 HCOOCH3 C2H6 C3H8
C2H6CHOH C2H6NH C3H6_Cs C3H9N isobutane isobutene trans-butane"""


def write_reactions(folder: Path) -> None:
    """Isomerisations of small QM9 molecules, with their B3LYP energies."""
    _, parse = qm9.load(None)
    by_formula = defaultdict(list)
    for each in map(parse, range(200)):
        by_formula[each.formula].append(each)
    pairs = [pair for isomers in by_formula.values() for pair in batched(isomers, 2, strict=False) if len(pair) == 2]
    species = [Atoms(each.numbers, each.positions, info={"id": each.id}) for pair in pairs for each in pair]
    write(folder / "species.xyz", species)
    rows = ["id,reaction,energy"]
    for number, (reactant, result) in enumerate(pairs, 1):
        energy = (float(result.info["e"]) - float(reactant.info["e"])) * ENERGY["hartree"]
        rows.append(f"r{number},{reactant.id} -> {result.id},{energy:.3f}")
    (folder / "reactions.csv").write_text("\n".join(rows) + "\n")


def write_dimers(folder: Path) -> None:
    """The dimers of S22x5, with their CCSD(T) interaction energies in eV, as ASE holds them."""
    dimers = []
    for name, distance in product(s22.s22, _S22_DISTANCES):
        dimer = s22.create_s22_system(name, dist=distance)
        energy = s22.get_interaction_energy_s22x5(name, dist=distance)
        dimer.info = {"id": f"{name}_{distance}", "parent": name, "ccsdt": energy}
        dimers.append(dimer)
    write(folder / "dimers.xyz", dimers)


def write_conformers(folder: Path) -> None:
    """Small molecules with a methyl group turned in steps. The study computes their labels."""
    conformers = []
    for name in _ROTORS.split():
        for angle in range(0, 120, 20):
            conformer = _turned(molecule(name), angle)
            conformer.info = {"id": f"{name}_{angle}", "parent": name}
            conformers.append(conformer)
    write(folder / "conformers.xyz", conformers)


def _turned(atoms: Atoms, degrees: float) -> Atoms:
    """With the first methyl group turned about its bond."""
    distances = atoms.get_all_distances()
    is_hydrogen = atoms.numbers == 1
    for carbon in (atom.index for atom in atoms if atom.number == 6):
        hydrogens = is_hydrogen & (distances[carbon] < 1.2)
        if hydrogens.sum() == 3:
            neighbour = distances[carbon].argsort()[4]
            methyl = atoms[hydrogens]
            methyl.rotate(degrees, atoms.positions[carbon] - atoms.positions[neighbour], atoms.positions[carbon])
            atoms.positions[hydrogens] = methyl.positions
            break
    return atoms


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    write_reactions(target)
    write_dimers(target)
    write_conformers(target)
