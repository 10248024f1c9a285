"""What a study's results were made from."""

import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires, version
from typing import Any

from deltaml.storage.cache import code_version
from deltaml.study.schema import Study


def provenance(study: Study, files: Mapping[str, str]) -> dict[str, Any]:
    """The content of `provenance.json`, given the SHA-256 of each input file.

    It holds no time or host, so it can be part of a job's key: the job runs again just when something here changes.
    """
    levels = {name: level.model_dump(mode="json", exclude_none=True) for name, level in study.columns.items()}
    return {
        "study": study.model_dump(mode="json") | {"levels": levels},
        "inputs": {name: {"sha256": checksum} for name, checksum in files.items()},
        "calculators": {step.name: step.fingerprint for step in study.requirements.steps},
        "packages": {"python": platform.python_version(), **_packages()},
        "source": code_version(),
    }


def _packages() -> dict[str, str]:
    """The versions of deltaml and of those installed packages that it may run."""
    names = ["deltaml"]
    with suppress(PackageNotFoundError):
        needed = [line for line in requires("deltaml") or () if not re.search(r"extra == .(dev|bench)\b", line)]
        names += sorted(re.split(r"[^\w.-]", line)[0] for line in needed)
    versions = {}
    for name in names:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
