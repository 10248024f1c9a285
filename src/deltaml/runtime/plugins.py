"""Classes that other installed packages offer through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from deltaml.errors import Refusal


def plugin_names(group: str) -> list[str]:
    """The names in a group of entry points, in lower case."""
    return sorted(_entry_points(group))


def load_plugin(group: str, name: str, base: type) -> Any:
    """The subclass of `base` that is offered under a name."""
    entry_point = _entry_points(group)[name]
    try:
        loaded = entry_point.load()
    except Exception as error:  # importing another package can raise anything
        raise Refusal(f"`{name}` is provided by {entry_point.value}, which does not load: {error}") from None
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise Refusal(f"`{name}` is provided by {entry_point.value}, which is no subclass of {base.__name__}")
    return loaded


@cache
def _entry_points(group: str) -> dict[str, EntryPoint]:
    return {entry_point.name.lower(): entry_point for entry_point in entry_points(group=group)}
