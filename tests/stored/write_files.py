"""Write the archive that `test_released.py` opens. Run it with a release installed: `write_files.py 0.1.0.tar.xz`.

The molecules are ASE's G2 structures. The labels are PM6's heats of formation, so that nothing slow is needed.
"""

import csv
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
from ase.build import molecule

TRAINING = """CH4 C2H6 C2H4 C2H2 C3H8 C3H6_Cs C3H4_C3v butadiene isobutane cyclobutane H2O CH3OH H2CO HCOOH CH3CHO
CH3OCH3 CH3COOH CO2"""
NEW = "CH3CH2OH CH3COCH3 trans-butane HCOOCH3"

COMPUTED = """\
molecules: {path: training.xyz}
levels:
  pm7: {compute: pm7}
  gfn2: {compute: gfn2}
  high: {compute: pm6, atomize: true}
targets: [high]
baselines: [[pm7, gfn2]]
models: [local]
unit: kJ/mol
"""
RELAXED = """\
molecules: {path: training.xyz}
geometry: pm7
levels:
  pm7: {compute: pm7}
  high: {table: values.csv, column: gfn2, unit: kJ/mol}
targets: [high]
baselines: [pm7]
models: [paper]
"""
SUPPLIED = """\
molecules: {path: training.xyz}
levels:
  low: {table: values.csv, column: pm7, unit: kJ/mol}
  high: {table: values.csv, column: gfn2, unit: kJ/mol}
targets: [high]
baselines: [low]
models: [paper]
"""


def deltaml(folder, *arguments):
    subprocess.run([sys.executable, "-c", "from deltaml.cli import main; main()", *arguments], cwd=folder, check=True)


def write_structures(path, names):
    frames = [molecule(name) for name in names.split()]
    for name, frame in zip(names.split(), frames, strict=True):
        frame.info["id"] = name
        frame.positions = frame.positions.round(3)
    ase.io.write(path, frames)


def write_values(folder):
    """Every level of every molecule, as the release computes it."""
    write_structures(folder / "all.xyz", f"{TRAINING} {NEW}")
    (folder / "all.yaml").write_text(COMPUTED.replace("training.xyz", "all.xyz"))
    deltaml(folder, "run", "all.yaml")
    with (folder / "results/all/tables/molecules.csv").open() as table, (folder / "values.csv").open("w") as values:
        columns = ["id", "pm7", "gfn2", "high"]
        writer = csv.DictWriter(values, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(csv.DictReader(table))


def main(archive):
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_structures(folder / "training.xyz", TRAINING)
        write_structures(folder / "new.xyz", NEW)
        write_values(folder)
        for study, text in {"computed": COMPUTED, "relaxed": RELAXED, "supplied": SUPPLIED}.items():
            (folder / f"{study}.yaml").write_text(text)
            deltaml(folder, "train", f"{study}.yaml", "-o", f"{study}.h5")
            table = ["--table", "values.csv"] if study == "supplied" else []
            deltaml(folder, "predict", f"{study}.h5", "new.xyz", *table, "-o", f"{study}.csv")
        with tarfile.open(archive, "w:xz") as packed:
            for path in [*sorted(folder.glob("*.*")), folder / "results/.cache/levels"]:
                if path.name != ".snakemake":
                    packed.add(path, path.relative_to(folder))


if __name__ == "__main__":
    main(sys.argv[1])
