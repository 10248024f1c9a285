"""A command that is killed while it writes keeps the earlier output, and leaves no file for good."""

import signal
import subprocess
import sys

import pytest

# The command, which sends itself the signal when its output is about to be renamed.
KILLED = """
import os, sys
from deltaml import cli

def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("out.csv"):
        os.kill(os.getpid(), number)

number = int(sys.argv.pop(1))
sys.addaudithook(kill)
cli.main()
"""


@pytest.mark.parametrize(("number", "left"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_a_killed_prediction(tabled, deltaml_in, tmp_path, number, left):
    output = tmp_path / "out.csv"
    output.write_text("earlier")
    arguments = ["predict", "model.h5", "new.xyz", "--table", "energies.csv", "-o", output]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, str(int(number)), *arguments], cwd=tabled, capture_output=True
    )
    assert killed.returncode in (-number, 128 + number)
    assert b"Traceback" not in killed.stderr
    assert output.read_text() == "earlier"
    assert len(list(tmp_path.glob("*.tmp"))) == left

    deltaml_in(tabled, *arguments)
    assert list(tmp_path.iterdir()) == [output]
