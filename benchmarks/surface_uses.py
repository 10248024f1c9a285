"""`DeltaCalculator` at work on real cases, and what selecting frames saves.

    python benchmarks/surface_uses.py DATA [domain] [dynamics] [frequencies] [barrier] [selection]

`frequencies` needs PySCF.
"""

import io
import lzma
import sys
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms, units
from ase.build import minimize_rotation_and_translation
from ase.calculators.calculator import Calculator, all_changes
from ase.md.velocitydistribution import Stationary, ZeroRotation, thermalize_momenta
from ase.md.verlet import VelocityVerlet
from ase.mep import NEB
from ase.neighborlist import natural_cutoffs, neighbor_list
from ase.optimize import BFGS, FIRE
from ase.vibrations import Vibrations
from surfaces import RMD17, SEED, studies, surface_study

from deltaml import DeltaCalculator, Molecule
from deltaml.levels.calculation import Calculation
from deltaml.pipeline.crossval import CrossValidation
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction import file
from deltaml.prediction.training import train
from deltaml.study.schema import Study
from deltaml.units import ENERGY

_PBE = {"compute": "pbe", "basis": "def2-svp", "density_fit": True}


class Direct(Calculator):
    """One of deltaml's calculators, uncorrected."""

    implemented_properties = ("energy", "forces")

    def __init__(self, method: str, **options: object) -> None:
        super().__init__()
        self._calculator = Calculation.of(method, options=options).calculator

    def calculate(self, atoms=None, properties=(), system_changes=all_changes):
        super().calculate(atoms, properties, system_changes)
        found = self._calculator.run(Molecule("", self.atoms.numbers, self.atoms.positions), "gradient")
        self.results = {"energy": found["value"] / ENERGY["eV"], "forces": -found["gradient"] / ENERGY["eV"]}


def frames_of(path: Path) -> list[Atoms]:
    return ase.io.read(io.StringIO(lzma.decompress(path.read_bytes()).decode()), ":", format="extxyz")


def model_of(study: Study, name: str) -> Path:
    path = Path(f"results/{name}.h5")
    if not path.exists():
        file.save(train(Pipeline.of(study), study.recipes[0], size=study.sizes[0]), path)
    return path


def bonds_of(atoms: Atoms) -> set[tuple[int, int]]:
    return {(i, j) for i, j in zip(*neighbor_list("ij", atoms, natural_cutoffs(atoms, 1.3)), strict=True) if i < j}


def domain(data: Path) -> None:
    """No test frame may be outside the domain, and every bond that is stretched by 1.5 Å must be."""
    for name in (*RMD17, "acac"):
        study = studies(data)[name]
        path = model_of(study, name)
        trained = file.load(path)
        frames = frames_of(study.validation.test)
        molecules = [Molecule("", atoms.numbers, atoms.positions) for atoms in frames]
        sites = trained.sites_of(molecules, np.zeros((len(frames), 1)))
        evaluated = trained.evaluate(trained.representation.describe(molecules, {}), sites)
        largest = np.max(evaluated.novelties) / trained.surface.novelty_limit

        first = molecules[0]
        stretched = []
        for i, j in bonds_of(frames[0]):
            atoms = frames[0].copy()
            atoms.set_distance(i, j, 1.5, fix=0, add=True)
            stretched.append(replace(first, positions=atoms.positions))
        descriptors = trained.representation.describe(stretched, {})
        broken = trained.evaluate(descriptors, sites.take(slice(len(stretched))))
        print(
            f"{name}: {np.sum(~evaluated.in_domain)} of {len(frames)} test frames outside, at most {largest:.2f} of "
            f"the limit; {np.sum(~broken.in_domain)} of {len(stretched)} broken bonds outside"
        )


def dynamics(data: Path) -> None:
    """20 ps at constant energy, from a frame at 500 K. Leaving the domain would raise."""
    atoms = frames_of(data / "rmd17/aspirin-test.xyz.xz")[0]
    atoms.calc = DeltaCalculator(model_of(studies(data)["aspirin"], "aspirin"))
    thermalize_momenta(atoms, 500, exact_temperature=True, rng=np.random.default_rng(SEED))
    Stationary(atoms)
    ZeroRotation(atoms)
    bonds = bonds_of(atoms)
    steps = VelocityVerlet(atoms, 0.5 * units.fs).irun(40_000)
    energies, temperatures = np.array([(atoms.get_total_energy(), atoms.get_temperature()) for _ in steps]).T
    drift = energies[-2000:].mean() - energies[:2000].mean()
    print(
        f"aspirin at {temperatures.mean():.0f} K: the last ps is {1000 * drift:+.2f} meV from the first, with a "
        f"standard deviation of {1000 * energies.std():.1f} meV; bonds kept: {bonds_of(atoms) == bonds}"
    )


def frequencies(data: Path) -> None:
    """Ethanol from 50 frames that PySCF labels, against PySCF's own minimum and finite differences."""
    study = surface_study(data / "rmd17/ethanol-train.xyz.xz", 50, {}, high=_PBE)
    study = study.model_copy(update={"molecules": study.molecules.model_copy(update={"first": 50})})
    options = {key: value for key, value in _PBE.items() if key != "compute"}
    calculators = {
        "GFN2": Direct("gfn2"),
        "surface": DeltaCalculator(model_of(study, "ethanol-pyscf")),
        "PySCF": Direct("pbe", **options),
    }
    atoms = ase.build.molecule("CH3CH2OH")
    found = {}
    for name, calculator in calculators.items():
        atoms.calc = calculator
        BFGS(atoms, logfile=None).run(fmax=1e-3)
        vibrations = Vibrations(atoms, name=f"results/vibrations-{name}")
        vibrations.clean()
        vibrations.run()
        found[name] = (atoms.copy(), vibrations.get_frequencies().real[6:])
    minimum, wanted = found.pop("PySCF")
    bonds = tuple(np.transpose(list(bonds_of(minimum))))
    for name, (atoms, wavenumbers) in found.items():
        minimize_rotation_and_translation(minimum, atoms)
        rmsd = np.sqrt(np.mean(np.sum((atoms.positions - minimum.positions) ** 2, axis=1)))
        lengths = np.abs(atoms.get_all_distances() - minimum.get_all_distances())[bonds]
        errors = np.abs(wavenumbers - wanted)
        print(
            f"{name}: RMSD {rmsd:.4f} Å, bonds within {lengths.max():.4f} Å, frequencies {errors.mean():.1f} cm⁻¹ on "
            f"average and {errors.max():.1f} at most"
        )


def barrier(data: Path) -> None:
    """Acetylacetone's proton transfer by NEB, between the ends of the published path."""
    path = frames_of(data / "acac/test_H_transfer.xyz.xz")
    energies = [atoms.get_potential_energy() for atoms in path]
    model = model_of(studies(data)["acac"], "acac")
    for name, calculator in (("GFN2", lambda: Direct("gfn2")), ("surface", lambda: DeltaCalculator(model))):
        images = [path[0].copy() for _ in range(6)] + [path[-1].copy()]
        for image in images:
            image.calc = calculator()
        band = NEB(images, climb=True, method="improvedtangent")
        band.interpolate()
        for end in (images[0], images[-1]):
            BFGS(end, logfile=None).run(fmax=0.01)
        FIRE(band, logfile=None).run(fmax=0.02, steps=300)
        found = [image.get_potential_energy() for image in images]
        print(f"{name}: {1000 * (max(found) - found[0]):.1f} meV, published {1000 * (max(energies) - energies[0]):.1f}")


def selection(data: Path) -> None:
    """The selected frames that give the force MAE of 40 random ones, read from the curve. Random is of three seeds."""
    sizes = (20, 30, 40)
    for name in ("ethanol", "naphthalene"):

        def errors(order: str, seed: int, sizes: tuple[int, ...], name: str = name) -> list[float]:
            validation = {"test": data / f"rmd17/{name}-test.xyz.xz", "order": order, "seed": seed}
            study = surface_study(data / f"rmd17/{name}-train.xyz.xz", sizes[-1], validation)
            _, *results = CrossValidation(study.model_copy(update={"sizes": sizes})).results(0)
            return [np.abs(result.force_errors).mean() for result in results]

        random = np.mean([errors("random", SEED + repeat, sizes[-1:]) for repeat in range(3)])
        slope, intercept = np.polyfit(np.log(errors("selected", SEED, sizes)), np.log(sizes), 1)
        print(f"{name}: {np.exp(intercept + slope * np.log(random)):.0f} selected frames for 40 random ones")


def main(data: str, *names: str) -> None:
    for case in (domain, dynamics, frequencies, barrier, selection):
        if case.__name__ in names or not names:
            case(Path(data).absolute())


if __name__ == "__main__":
    main(*sys.argv[1:])
