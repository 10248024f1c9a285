"""The molecules of a data set that are most worth labelling, through the cache."""

import numpy as np

from deltaml.fits.observations import Observations
from deltaml.kernels.blocks import ComputedBlocks
from deltaml.pipeline.described import stored_tiles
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
    """The places of the molecules to label next, best first, from `candidates` in random order.

    The last target says whether the kernel sums or averages over atoms.
    """
    requirements = pipeline.dataset.requirements
    intensive = bool(requirements.targets) and requirements.levels[requirements.targets[-1]].own_kind() == "intensive"
    described = pipeline.described(description)

    def build() -> Record:
        from deltaml.fits.local import usual_prior
        from deltaml.fits.selection import MOST_CANDIDATES, MOST_PICKS, Pool, select

        queries = Observations.of(pipeline.sites())
        prior = usual_prior(queries.sites.take(candidates), intensive)
        if stored_tiles(pipeline.dataset):
            blocks = described.blocks
        else:
            needed = np.union1d(candidates[:MOST_CANDIDATES], labelled[:MOST_PICKS])
            blocks = ComputedBlocks.of(described.representation, described.descriptors_alone(needed))
            queries = queries.at_places(np.searchsorted(needed, queries.sites.places))
        pool = Pool(prior, blocks, queries.take(candidates), queries.take(labelled))
        return {"picks": candidates[select(pool, count, strategy)]}

    key = digest(described.key("fits"), candidates, labelled, count, strategy, intensive)
    return pipeline.cache.get("fits", key, build)["picks"]
