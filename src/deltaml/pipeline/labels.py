"""A data set's rows as observations, and their folds."""

from dataclasses import replace

import numpy as np

from deltaml.fits.observations import GRADIENT_CLASS, Observations, Sites
from deltaml.fits.splits import Splits, Splitting, split
from deltaml.levels.kinds import exactly_zero
from deltaml.molecules.graphs import components, graph_labels
from deltaml.pipeline.dataset import Dataset
from deltaml.study.recipe import Recipe

_SMALL_REAGENT = 2  # heavy atoms
_COMMON_SHARE = 0.2  # of the reactions, from which any species is a common reagent
_FEWEST_COMMON = 10  # likewise, as a count


def row_queries(dataset: Dataset) -> Observations:
    """Every row, with no baseline and no value."""
    sites = _sites(dataset, np.empty((len(dataset), 0)), np.zeros(len(dataset), bool))
    sums = dataset.inputs.sums
    return Observations.of(sites, operator=sums.operator(len(sites)) if sums else None)


def row_labels(dataset: Dataset, recipe: Recipe) -> Observations:
    """The recipe's target in every row, NaN where it is not known. Each is a group of its own.

    A baseline that was read for whole rows has no value for their molecules. Each row then gets its own copy of its
    first molecule's site, which carries all of that value.
    """
    sites = _molecule_sites(dataset, recipe)
    values = dataset.row_values(recipe.target, recipe.target_level)
    sums = dataset.inputs.sums
    if not sums:
        return Observations.of(sites, values=values)
    levels = recipe.baseline_levels
    by_row = {column: name for column, name in enumerate(levels) if levels[name].is_given_by_row}
    places = sums.places.copy()
    if by_row:
        firsts = sums.offsets[:-1]
        carriers = sites.take(sums.representatives)
        for column, name in by_row.items():
            carriers.baselines[:, column] = dataset.row_values(name) / sums.coefficients[firsts]
        places[firsts] = len(sites) + np.arange(len(sums))
        sites = Sites.join(sites, carriers)
    return Observations.of(sites, operator=sums.operator(len(sites), places), values=values)


def with_forces(dataset: Dataset, recipe: Recipe, frames: Observations) -> Observations:
    """For each of the `frames`, its energy and then the components of its gradient, as far as they are known.

    They have their frame's row and group. If all frames share one group, each is a group of its own.
    """
    offsets = dataset.inputs.flat.offsets
    places = frames.sites.places
    sizes = 1 + 3 * np.diff(offsets)[places]
    owners = np.repeat(np.arange(len(frames)), sizes)
    components = np.arange(len(owners)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    derivatives = np.flatnonzero(components)
    coordinates = 3 * offsets[places[owners[derivatives]]] + components[derivatives] - 1

    labels = (frames if len(np.unique(frames.groups)) > 1 else frames.in_groups(frames.rows)).take(owners)
    sites = labels.sites
    sites.components[:] = components
    sites.counts[derivatives] = 0
    labels.noise_classes[derivatives] = GRADIENT_CLASS
    labels.values[derivatives] = dataset.gradients(recipe.target, recipe.target_level).ravel()[coordinates]
    for column, (name, level) in enumerate(recipe.baseline_levels.items()):
        sites.baselines[derivatives, column] = dataset.gradients(name, level).ravel()[coordinates]
    return labels.take(np.flatnonzero(np.isfinite(labels.values)))


def with_absolute_labels(
    dataset: Dataset, recipe: Recipe, differences: Observations, test: Observations | None
) -> Observations:
    """The differences, and the values of the target's `absolute` level, whose rows follow the data set's.

    No label may give another away. So the bond graphs in the `test` labels get no absolute one, a difference that
    absolute labels determine is left out, and the others share a group with those of their species.
    """
    name = str(recipe.target_level.absolute)
    values = dataset.level(name, recipe.levels[name]).values
    sites = _molecule_sites(dataset, recipe)
    _, graphs = np.unique(graph_labels(dataset.inputs.flat), return_inverse=True)
    known = np.isfinite(values) & np.isfinite(sites.baselines).all(axis=1)
    known[list(dataset.molecule_drops)] = False
    if test:
        known &= ~np.isin(graphs, graphs[test.sites.places])
    first = len(dataset.row_ids)
    each = Observations.of(sites, values=values, groups=first + graphs)
    absolute = replace(each, rows=first + each.rows).take(np.flatnonzero(known))

    unknown_sites = ~known[differences.sites.places]
    differences = differences.take(differences.squared().observe(unknown_sites.astype(float)) > 0)
    assert differences.operator is not None
    sums, members = differences.operator.nonzero()
    places = differences.sites.places[members]
    linking = species_of(dataset)[places] > 0
    merged = components(first + len(dataset), differences.groups[sums[linking]], first + graphs[places[linking]])
    joined = Observations.join(differences, absolute)
    return joined.in_groups(merged[joined.groups].astype(int))


def split_rows(dataset: Dataset, rows: np.ndarray, splitting: Splitting) -> Splits:
    """The folds of some rows, from their molecules as they were given."""
    groups = dataset.inputs.groups
    own_groups = [groups[row] for row in rows] if groups else None
    molecules = [dataset.row_molecules[row] for row in rows]
    differences = dataset.requirements.differences
    links = _shared_species(dataset, rows) if differences == "reaction" else ()
    tested = np.isin(rows, dataset.inputs.test_rows) if splitting.own_test else None
    splitting = splitting._replace(whole_groups=differences == "relative")
    return split(molecules, splitting, own_groups, links, tested)


def species_of(dataset: Dataset) -> np.ndarray:
    """One integer a molecule, equal for equal bond graphs, or 0 for small reagents such as H2 and water."""
    flat = dataset.inputs.flat
    _, graphs = np.unique(graph_labels(flat), return_inverse=True)
    return np.where(flat.totals((flat.numbers > 1).astype(int)) <= _SMALL_REAGENT, 0, graphs + 1)


def _shared_species(dataset: Dataset, rows: np.ndarray) -> list[list[int]]:
    """For each species that is no common reagent, the indices among `rows` of the reactions that it is in.

    The user's own groups say what is alike, so with them a species is one molecule of the file.
    """
    assert dataset.inputs.sums
    species = species_of(dataset).tolist()
    if dataset.inputs.groups:
        species = [each and place + 1 for place, each in enumerate(species)]
    reactions: dict[int, list[int]] = {}
    for index, row in enumerate(rows.tolist()):
        for each in {species[place] for place in dataset.inputs.sums.members(row)} - {0}:
            reactions.setdefault(each, []).append(index)
    common = max(_FEWEST_COMMON, _COMMON_SHARE * len(rows))
    return [indices for indices in reactions.values() if len(indices) < common]


def _molecule_sites(dataset: Dataset, recipe: Recipe) -> Sites:
    return _sites(dataset, dataset.baselines(recipe), exactly_zero(recipe.site_kind, dataset.inputs.packed))


def _sites(dataset: Dataset, baselines: np.ndarray, zero: np.ndarray) -> Sites:
    packed = dataset.inputs.packed
    return Sites.of_values(
        np.arange(len(dataset)), baselines, packed.flat.counts(dataset.elements), packed.states, zero
    )
