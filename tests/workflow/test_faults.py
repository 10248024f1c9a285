"""Runs that are killed, damaged, starved or edited end with the tables of a clean run."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from faults import FAULTY_CALCULATOR, LEVELS, assert_as_from_nothing, at_every_start, small_study
from support import CHECKOUT, command, edit_study, published, rules_run, small_molecules, tables_of, write_xyz

from deltaml.storage.cache import file_digest

pytestmark = pytest.mark.stress

COMMANDS = {
    "deltaml": ["run", "study.yaml", "--cores", "1"],
    "snakemake": ["--snakefile", CHECKOUT / "Snakefile", "--cores", "1", "--configfile", "study.yaml"],
}
JOBS, KILLS = 11, 10


def run(folder, program="deltaml"):
    return command(folder, *COMMANDS[program], program=program).stderr


def cached(folder):
    return {path: path.stat().st_mtime_ns for path in (folder / "results/.cache").rglob("*.h5")}


def outputs(folder):
    top = folder / "results/trial"
    files = [*top.glob("*.*"), *top.glob("tables/*"), *top.glob("figures/*")]
    return {path.relative_to(top): file_digest(path) for path in files}


@pytest.mark.parametrize("program", COMMANDS)
def test_a_killed_run_goes_on_where_it_stopped(tmp_path, program):
    study, rng, kept = small_study(tmp_path), random.Random(program), {}
    line = [Path(sys.executable).parent / program, *COMMANDS[program], "--printshellcmds"]  # names each job
    environment = {key: value for key, value in os.environ.items() if not key.startswith("DELTAML")}
    environment["TMPDIR"] = str(tmp_path)
    # Moments are counted in finished jobs, so that they cover the whole run on a machine of any speed.
    for kill in range(KILLS):
        jobs, seconds = divmod((kill + rng.random()) * (JOBS + 0.3) / KILLS, 1)
        with subprocess.Popen(
            line, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as process:
            for message in process.stderr if kill else ():
                done = [path for path in tmp_path.glob("results/trial/work/*/*.json") if path.parent.name != "plans"]
                if message.startswith("localrule") and len(done) >= jobs:
                    break
            time.sleep(seconds)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode in (0, -signal.SIGKILL)
        assert kept.items() <= cached(tmp_path).items()
        kept = cached(tmp_path)

    # A kill seldom lands inside a write, so leave what one would.
    places = [*tmp_path.glob("results/trial/work/*/*/"), *tmp_path.glob("results/.cache/*/")]
    writer = "import sys, pathlib; from deltaml.storage.temporary import beside\n"
    writer += "for place in sys.argv[1:]: beside(pathlib.Path(place, 'x')).touch()"
    subprocess.run([sys.executable, "-c", writer, *places], check=True)
    run(tmp_path, program)
    assert kept.items() <= cached(tmp_path).items()
    assert not list((tmp_path / "results").rglob("*.tmp"))
    assert_as_from_nothing(study)


def test_damaged_files_of_every_kind_are_built_again(tmp_path):
    study, rng = small_study(tmp_path), random.Random(0)
    run(tmp_path)
    clean, files = outputs(tmp_path), set(cached(tmp_path))
    assert {path.relative_to(tmp_path).parts[2] for path in files} == {
        *("molecules", "levels", "descriptors", "kernels", "splits", "fits")
    }

    def damage(paths):
        for index, path in enumerate(sorted(paths)):
            data = bytearray(path.read_bytes())
            place = rng.randrange(len(data))
            data[place] ^= 0x81
            path.write_bytes(data if index % 2 else data[:place])

    damage(files)
    run(tmp_path)
    assert outputs(tmp_path) == clean

    results = tmp_path / "results"
    damage(path for path in results.rglob("*") if path.is_file() and path not in files and path.stat().st_size)
    next(results.glob("trial/work/splits/*.json")).write_text("[]")
    run(tmp_path, "snakemake")
    assert outputs(tmp_path) == clean
    assert_as_from_nothing(study)


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted here")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_is_named_and_spares_earlier_results(small_disk):
    study = small_study(small_disk)
    run(small_disk)
    earlier, kept, ballast = outputs(small_disk), cached(small_disk), small_disk / "ballast"
    edit_study(study, sizes=[15])

    def fails_with(free, program):
        ballast.unlink(missing_ok=True)
        ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - free))
        messages = command(small_disk, *COMMANDS[program], program=program, succeeds=False).stderr
        assert "No space left on device" in messages
        assert outputs(small_disk) == earlier
        assert kept.items() <= cached(small_disk).items()
        ballast.unlink()

    fails_with(0, "snakemake")
    fails_with(60_000, "deltaml")
    command(small_disk, *COMMANDS["deltaml"], "--until", "report")
    size = sum((small_disk / "results/trial" / name).stat().st_size for name in earlier)
    fails_with(size // 2, "deltaml")  # while Snakemake backs up the earlier outputs
    fails_with(size * 3 // 2, "deltaml")  # while the new ones are copied
    run(small_disk)
    assert not list((small_disk / "results").rglob("*.tmp"))
    assert_as_from_nothing(study)


def test_a_calculator_that_crashes_or_hangs_drops_one_molecule(tmp_path, monkeypatch):
    study = small_study(tmp_path, timeout=3)
    ids = [molecule.id for molecule in small_molecules(60)]
    faults = {ids[7]: "os.kill(os.getpid(), 11)", ids[20]: "time.sleep(600)", ids[33]: "1 / 0"}
    with monkeypatch.context() as patch:
        at_every_start(FAULTY_CALCULATOR.format(faults=faults), tmp_path, patch)
        messages = run(tmp_path)
    dropped = published(tmp_path, "dropped").set_index("id")["cause"]
    assert list(dropped.index) == list(faults)
    for name, cause in zip(faults, ("crashed", "timeout", "ZeroDivisionError"), strict=True):
        assert cause in dropped[name]
        assert f"{name}: {dropped[name]}" in messages

    # A sound calculator agrees, if those molecules merely have no label.
    energies = pd.read_csv(tmp_path / "energies.csv", dtype={"id": str})
    energies[~energies["id"].isin(faults)].to_csv(tmp_path / "energies.csv", index=False)
    edit_study(study, cache="fresh")
    found, clean = published(tmp_path, "predictions"), tables_of(study)["predictions"]
    assert found["id"].tolist() == clean["id"].tolist()
    assert found["predicted"].tolist() == pytest.approx(clean["predicted"].tolist(), abs=1e-6)


def test_two_studies_run_at_once_over_one_cache(tmp_path):
    first = small_study(tmp_path)
    second = Path(shutil.copy(first, tmp_path / "second.yaml"))
    edit_study(second, name="second", sizes=[10, 25])
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(command, tmp_path, "run", study.name, "--cores", "1") for study in (first, second)]
        while not all(one.done() for one in runs):  # and pruning meanwhile takes nothing from them
            if list(tmp_path.glob("results/.cache/users/*.json")):
                before = set(cached(tmp_path))
                command(tmp_path, "cache", "--prune")
                assert before <= set(cached(tmp_path))
            time.sleep(4)
    for one, study in zip(runs, (first, second), strict=True):
        one.result()
        assert_as_from_nothing(study)


def _relabel(study, rng):
    path = study.with_name("energies.csv")
    stamp, energies = path.stat().st_mtime_ns, pd.read_csv(path, dtype={"id": str})
    energies.loc[rng.randrange(40), "high"] += 1
    energies.to_csv(path, index=False)
    os.utime(path, ns=(stamp, stamp))


def _move_an_atom(study, rng):
    molecules = small_molecules(60)
    rng.choice(molecules).positions[0] += 0.02
    write_xyz(study.with_name("molecules.xyz"), molecules)


EDITS = [
    _relabel,
    _move_an_atom,
    lambda study, rng: edit_study(study, sizes=rng.sample(range(8, 22), 2)),
    lambda study, rng: edit_study(study, unit="eV", baselines=["none", "low"]),
    lambda study, rng: edit_study(study, validation={"outer": 2, "seed": rng.randrange(1, 99)}),
    lambda study, rng: edit_study(study, molecules={"path": "molecules.xyz", "sample": rng.randrange(50, 60)}),
    lambda study, rng: edit_study(study, levels=LEVELS | {"pm7": {"compute": "pm6"}}),
    lambda study, rng: edit_study(study, sizes=[]),
]


@pytest.mark.parametrize("half", [0, 1])
def test_after_each_random_edit_the_run_equals_one_from_nothing(tmp_path, half):
    study, rng = small_study(tmp_path), random.Random(0)
    original = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run(tmp_path)
    first = outputs(tmp_path)
    for edit in rng.sample(EDITS, len(EDITS))[half::2]:
        edit(study, rng)
        run(tmp_path, rng.choice(list(COMMANDS)))
        assert_as_from_nothing(study)
        recorded = json.loads((tmp_path / "results/trial/provenance.json").read_text())["inputs"]
        assert {Path(name).name: entry["sha256"] for name, entry in recorded.items()} == {
            name: file_digest(tmp_path / name) for name in ("molecules.xyz", "energies.csv")
        }
    if half:
        assert "Removed 0 B" not in command(tmp_path, "cache", "--prune").stdout
        run(tmp_path)
        assert not rules_run(tmp_path)
    for path, data in original.items():
        path.write_bytes(data)
    run(tmp_path)
    assert outputs(tmp_path) == first
