"""Between SMILES and structures, through RDKit."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.checks import MAX_ATOMS, quoted
from deltaml.molecules.graphs import bonds
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.molecules.reading import Unreadable
from deltaml.molecules.sources import contents, split_name
from deltaml.runtime.threads import granted
from deltaml.sheets.cells import fold
from deltaml.sheets.sheet import text_column

LISTS = (".smi", ".smiles")
TABLES = (".csv", ".tsv", ".xlsx")
_CONFORMERS = 8
_SEED = 1
_SECONDS = 60


class Smiles(NamedTuple):
    """One entry of a list or table. `origin` is its place, for messages."""

    id: str
    text: str
    origin: str


def holds_smiles(path: Path) -> bool:
    """Whether the file's name is that of a list or table of SMILES."""
    return split_name(path.name)[1] in (*LISTS, *TABLES) and not path.is_dir()


def read_smiles(path: Path) -> Iterator[Smiles | Unreadable]:
    """Each entry. One without a name is called by its SMILES."""
    if split_name(path.name)[1] in TABLES:
        table = text_column(path, "smiles")
        for row in table.rows:
            if row.fault:
                yield Unreadable(row.id, f"{table.place(row)}: {row.fault}")
            else:
                yield Smiles(row.id or row.cells[0], row.cells[0], table.place(row))
        return
    for source in contents(path):
        for line, text in enumerate(source.lines(), 1):
            words = text.split(None, 1)
            if words and not words[0].startswith("#") and fold(words[0]) != "smiles":
                name = words[-1].strip().partition("\t")[0]
                yield Smiles(name, words[0], f"{source.name}, line {line}")


def build(entry: Smiles, objection: Callable[[Molecule], str]) -> Molecule | Unreadable:
    """The lowest of a few seeded conformers, by force field. None is made for a molecule with an `objection`."""
    name, smiles, place = entry
    chem = rdkit()
    parsed = chem.MolFromSmiles(smiles) if smiles.isascii() and len(smiles.split()) == 1 else None
    if parsed is None or not all(atom.GetAtomicNum() for atom in parsed.GetAtoms()):
        return Unreadable(name, f"{place}: {quoted(smiles)} is not the SMILES of a molecule")
    if len(chem.GetMolFrags(parsed)) > 1:
        return Unreadable(name, f"{place}: a SMILES of several fragments does not say how they lie. Give a structure")
    if parsed.GetNumAtoms(onlyExplicit=False) > MAX_ATOMS:
        return Unreadable(name, f"{place}: more than {MAX_ATOMS:,} atoms")
    canonical = chem.MolFromSmiles(chem.MolToSmiles(parsed)) or parsed  # so that spelling changes nothing
    graph = chem.AddHs(canonical)
    molecule = _without_positions(entry, graph)
    if reason := objection(molecule):
        return Unreadable(name, reason)
    try:
        molecule.positions = _lowest_conformer(graph)
    except ValueError, RuntimeError:
        return Unreadable(name, f"{place}: RDKit could not build a structure for {quoted(smiles)}")
    return molecule


def _without_positions(entry: Smiles, graph: Any) -> Molecule:
    """The graph's atoms, charge and spin, with all atoms at the origin."""
    numbers = np.array([atom.GetAtomicNum() for atom in graph.GetAtoms()])
    charge = rdkit().GetFormalCharge(graph)
    multiplicity = 1 + sum(atom.GetNumRadicalElectrons() for atom in graph.GetAtoms())
    stated = {"charge": str(charge), "multiplicity": str(multiplicity)}
    return Molecule(entry.id, numbers, np.zeros((len(numbers), 3)), charge, multiplicity, stated, entry.origin)


def perceive(molecule: Molecule) -> str:
    """The SMILES of a structure, with its stereochemistry; or nothing if its bonds cannot be assigned."""
    chem = rdkit()
    from rdkit.Chem.rdDetermineBonds import DetermineBondOrders

    graph = chem.RWMol()
    conformer = chem.Conformer(len(molecule.numbers))
    for number, position in zip(molecule.numbers.tolist(), molecule.positions.tolist(), strict=True):
        index = graph.AddAtom(chem.Atom(number))
        graph.GetAtomWithIdx(index).SetNoImplicit(True)
        conformer.SetAtomPosition(index, position)
    graph.AddConformer(conformer)
    for first, second in np.transpose(bonds(flatten([molecule]))).tolist():  # RDKit's own cross four-membered rings
        if first < second:
            graph.AddBond(first, second, chem.BondType.SINGLE)
    try:
        DetermineBondOrders(graph, charge=molecule.charge, allowChargedFragments=molecule.multiplicity == 1)
        return chem.MolToSmiles(chem.RemoveHs(graph))
    except ValueError, RuntimeError, IndexError:
        return ""


@cache
def rdkit() -> ModuleType:
    """RDKit's functions, silenced: each failure is reported in its molecule's row."""
    try:
        from rdkit import rdBase
        from rdkit.Chem import AllChem
    except ImportError:
        raise Refusal("SMILES need an extra: pip install rdkit") from None
    rdBase.DisableLog("rdApp.*")
    return AllChem


def _lowest_conformer(graph: Any) -> np.ndarray:
    chem = rdkit()
    settings = chem.ETKDGv3()
    settings.randomSeed = _SEED
    settings.numThreads = granted()
    settings.timeout = _SECONDS
    settings.maxIterations = 20
    optimise = chem.MMFFOptimizeMoleculeConfs if chem.MMFFHasAllMoleculeParams(graph) else chem.UFFOptimizeMoleculeConfs
    for strained in (False, True):  # a cage may fit neither the usual angles nor RDKit's test of a stereocentre
        settings.useRandomCoords = settings.ignoreSmoothingFailures = strained
        settings.useBasicKnowledge = settings.useExpTorsionAnglePrefs = settings.enforceChirality = not strained
        count = 4 * _CONFORMERS if strained else _CONFORMERS
        chem.EmbedMultipleConfs(graph, count, settings)
        if conformers := list(graph.GetConformers()):
            energies = [energy for _, energy in optimise(graph, numThreads=granted(), maxIters=1000)]
            for place in np.argsort(energies).tolist():
                if not strained or _keeps_stereo(graph, conformers[place].GetId()):
                    return conformers[place].GetPositions()
    raise ValueError("no conformer")


def _keeps_stereo(graph: Any, conformer: int) -> bool:
    chem = rdkit()
    found = chem.Mol(graph)
    chem.AssignStereochemistryFrom3D(found, conformer)
    return chem.RemoveHs(found).HasSubstructMatch(chem.RemoveHs(graph), useChirality=True)
