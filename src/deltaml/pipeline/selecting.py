"""The molecules of a data set that are most worth labelling, through the cache."""

import numpy as np

from deltaml.errors import Refusal
from deltaml.fits.contrasts import centred
from deltaml.fits.model import Model
from deltaml.fits.observations import Sites
from deltaml.fits.task import Prior
from deltaml.kernels.blocks import ComputedBlocks
from deltaml.pipeline.described import stored_tiles
from deltaml.pipeline.labels import row_queries, split_rows
from deltaml.pipeline.pipeline import Pipeline
from deltaml.storage.cache import digest
from deltaml.storage.hdf import Record
from deltaml.study.recipe import Description


def selected(
    pipeline: Pipeline,
    description: Description,
    candidates: np.ndarray,
    labelled: np.ndarray,
    count: int,
    strategy: str = "variance",
) -> np.ndarray:
    """The rows to label next, best first, from `candidates` in random order.

    The last target says whether the kernel sums or averages over atoms. A conformer's relative energy needs others
    of its group, so a pick brings those along.
    """
    requirements = pipeline.dataset.requirements
    intensive = bool(requirements.targets) and requirements.levels[requirements.targets[-1]].own_kind() == "intensive"
    relative = requirements.differences == "relative"
    described = pipeline.described(description)

    def build() -> Record:
        from deltaml.fits.selection import MOST_CANDIDATES, MOST_PICKS, Pool, select

        queries = row_queries(pipeline.dataset)
        prior = _usual_prior(described.model, queries.take(candidates).sites, intensive)
        rows = np.concatenate([candidates[:MOST_CANDIDATES], labelled[:MOST_PICKS]])
        queries = queries.take(rows)
        if relative:
            groups = split_rows(pipeline.dataset, rows, pipeline.validation.splitting).groups
            group_of = dict(zip(rows.tolist(), groups.tolist(), strict=True))
            queries = centred(queries.in_groups(groups))
        blocks = described.blocks
        if not stored_tiles(pipeline.dataset, described.model):
            needed, places = np.unique(queries.sites.places, return_inverse=True)
            blocks = ComputedBlocks.of(described.representation, described.descriptors_alone(needed))
            queries = queries.at_places(places)
        is_labelled = np.isin(queries.rows, labelled)
        if is_labelled.all():
            raise Refusal("no conformer without a label has another in its group")
        pool = Pool(prior, blocks, queries.take(~is_labelled), queries.take(is_labelled))
        picks = pool.candidates.rows[select(pool, count, strategy)]
        if relative:
            picked_groups = dict.fromkeys(group_of[row] for row in picks.tolist())
            picks = np.concatenate([np.setdiff1d(rows[groups == group], labelled) for group in picked_groups])[:count]
        return {"picks": picks}

    inputs = pipeline.dataset.inputs
    sums = vars(inputs.sums).values() if inputs.sums else ()
    groups = (inputs.groups, pipeline.validation.group) if relative else ()
    key = digest(described.key("fits"), candidates, labelled, count, strategy, intensive, *sums, *groups)
    return pipeline.cache.get("fits", key, build)["picks"]


def _usual_prior(model: Model, sites: Sites, intensive: bool) -> Prior:
    if model.differentiable:
        from deltaml.fits import surface

        return surface.usual_prior(sites)
    from deltaml.fits import local

    return local.usual_prior(sites, intensive)
