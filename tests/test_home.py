import os
from pathlib import Path

import pytest
from faults import close_home

from deltaml import cli


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("words", ["train a.yaml -o b.h5", "select a.yaml", "predict b.h5 c.xyz -o d.csv"])
def test_every_command_replaces_a_closed_home(tmp_path, monkeypatch, words, closed):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr("sys.argv", ["deltaml", *words.split()])
    monkeypatch.chdir(tmp_path)
    close_home(tmp_path, monkeypatch)
    if closed:
        Path(".snakemake").touch()
    with pytest.raises(SystemExit, match="such file"):
        cli.main()
    spare = Path(os.environ["XDG_CACHE_HOME"])
    assert spare.is_dir() if closed else spare == tmp_path / ".snakemake/home/.cache"
