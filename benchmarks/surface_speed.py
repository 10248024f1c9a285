"""`surface` side by side with kernelforge on aspirin, and one step of the calculator beside GFN2's own.

    python benchmarks/surface_speed.py DATA

Each side starts from the positions, so it pays for its descriptors and their derivatives.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
from ase import Atoms, units
from ase.md.velocitydistribution import thermalize_momenta
from ase.md.verlet import VelocityVerlet
from kernelforge.local_kernels import kernel_gaussian_full_symm
from peers import fchl_force_inputs, fchl_force_predictions
from surfaces import studies

from deltaml import DeltaCalculator, read_molecules
from deltaml.kernels.smooth import GradientBlocks
from deltaml.levels.calculation import Calculation
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction import file
from deltaml.prediction.training import train

_SIGMA = 8.0
_STEPS = 200


def seconds(work: Callable[[], object], repeats: int = 2) -> float:
    """The best of some runs."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def main(data: str) -> None:
    study = studies(Path(data).absolute())["aspirin"]
    trained = train(Pipeline.of(study), study.recipes[0], size=50)
    known = trained.molecules
    new = read_molecules(Path(data) / "rmd17/aspirin-test.xyz.xz")
    elements = trained.elements.tolist()
    width = len(known[0].numbers)
    sites = trained.posterior.training.sites

    def our_kernel() -> np.ndarray:
        descriptors = trained.representation.describe(known, {})
        return GradientBlocks(trained.representation, descriptors.take, 1e9).between(sites, sites)

    def our_predictions() -> object:
        new_sites = trained.sites_of(new, np.zeros((len(new), 1)))
        return trained.evaluate(
            trained.representation.describe(new, {}), new_sites, [np.zeros((1, width, 3))] * len(new)
        )

    inputs = fchl_force_inputs(known, elements, width)
    races = {
        "Kernel of 50 frames with forces": (
            our_kernel,
            lambda: kernel_gaussian_full_symm(*fchl_force_inputs(known, elements, width), _SIGMA),
        ),
        "Energies and forces of 1,000 frames": (
            our_predictions,
            lambda: fchl_force_predictions(inputs, np.ones(len(sites)), _SIGMA, new, elements),
        ),
    }
    for name, (ours, peer) in races.items():
        our_time, peer_time = seconds(ours), seconds(peer)
        print(f"{name}: {our_time:.2f} s against {peer_time:.2f} s, {peer_time / our_time:.1f}×")

    path = Path("results/aspirin.h5")
    file.save(trained, path)
    atoms = Atoms(new[0].numbers, new[0].positions, calculator=DeltaCalculator(path))
    thermalize_momenta(atoms, 500, rng=np.random.default_rng(0))
    dynamics = VelocityVerlet(atoms, 0.5 * units.fs)
    steps = [atoms.get_positions() for _ in dynamics.irun(_STEPS)]
    baseline = Calculation.of("gfn2").calculator.follow(new[0])

    def our_steps() -> None:
        for positions in steps:
            atoms.set_positions(positions)
            atoms.get_forces()

    our_time, own_time = seconds(our_steps), seconds(lambda: [baseline(positions) for positions in steps])
    to_milliseconds = 1000 / len(steps)
    print(f"One step: {our_time * to_milliseconds:.1f} ms against GFN2's {own_time * to_milliseconds:.1f} ms, ", end="")
    print(f"{our_time / own_time:.2f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
