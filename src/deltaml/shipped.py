"""Where the workflow's files are: inside an installed wheel, or at the top of a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parent
ROOT = PACKAGE / "_shipped" if (PACKAGE / "_shipped").is_dir() else PACKAGE.parents[1]
SCHEMA = ROOT / "workflow/study.schema.json"
TEMPLATES = ROOT / "workflow/report"
DEFAULT = Path("default")


def studies() -> dict[str, Path]:
    """The shipped studies, by name."""
    return {str(DEFAULT) if path.stem == "config" else path.stem: path for path in sorted(ROOT.glob("config/*.yaml"))}


def study_file(path: Path) -> Path:
    """The user's file, or if there is none, the shipped study of that name."""
    return path if path.is_file() else studies().get(str(path), path)
