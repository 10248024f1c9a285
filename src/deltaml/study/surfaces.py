"""What the model `surface` cannot be combined with."""

from collections.abc import Iterator

from deltaml.levels.calculation import AS_GIVEN
from deltaml.levels.kinds import DIFFERENCES
from deltaml.study.recipe import Recipe


def surface_problems(recipe: Recipe) -> Iterator[str]:
    """Each problem, under the key that causes it."""
    if not recipe.differentiable:
        return
    if recipe.kind in ("intensive", *DIFFERENCES):
        yield f"models: `surface` learns the energies of single molecules, and `{recipe.target}` is {recipe.kind}"
    if recipe.geometry != AS_GIVEN or recipe.target_level.geometry not in (None, AS_GIVEN):
        yield f"geometry: `surface` learns each structure as it is, so write {AS_GIVEN}"
