"""Labels and queries, as linear observations of one function.

A site is where the function is evaluated: the target's value for one structure, or its derivative by one coordinate.
An observation is a weighted sum over sites. With A the operator from sites to observations, a model with mean m and
covariance K sees A m and A K Aᵀ. A molecule's energy or one component of its gradient is a row of the identity; a
reaction energy or a finite difference is a row with several coefficients.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Selection = np.ndarray | slice

GRADIENT_CLASS = 1
"""The noise class of the components of gradients."""

_COUNT_DECIMALS = 6  # so that thirds of a molecule cancel exactly


@dataclass(frozen=True)
class Sites:
    """All that a model may know about n sites, besides their kernel.

    A derivative's baselines are derivatives too, and its counts are zero.
    """

    places: np.ndarray  # (n,) in the `Blocks`
    baselines: np.ndarray  # (n, baselines), brought to the target's kind
    counts: np.ndarray  # (n, elements) atoms of each element
    states: np.ndarray  # (n, 2) charge and multiplicity
    exactly_zero: np.ndarray  # (n,) where the target is zero by definition, as a free atom's atomization energy is
    components: np.ndarray  # (n,) 0 for a value, and 1 + 3 × atom + axis for a derivative

    @classmethod
    def of_values(
        cls, places: np.ndarray, baselines: np.ndarray, counts: np.ndarray, states: np.ndarray, exactly_zero: np.ndarray
    ) -> Self:
        """Sites of which none is a derivative."""
        return cls(places, baselines, counts, states, exactly_zero, np.zeros(len(places), int))

    def __len__(self) -> int:
        return len(self.places)

    @property
    def are_values(self) -> np.ndarray:
        """A mask of those that are no derivatives."""
        return self.components == 0

    def take(self, chosen: Selection) -> Sites:
        """Some of the sites."""
        return Sites(**{name: values[chosen] for name, values in vars(self).items()})

    @classmethod
    def join(cls, *runs: Self) -> Self:
        """Several runs of sites, as one."""
        return cls(**{name: np.concatenate([vars(run)[name] for run in runs]) for name in vars(runs[0])})

    @property
    def first_baseline(self) -> np.ndarray:
        """The value that a model corrects, which is zero for direct learning."""
        return self.baselines[:, 0] if self.baselines.shape[1] else np.zeros(len(self))

    @property
    def sizes(self) -> np.ndarray:
        """The number of atoms."""
        return self.counts.sum(axis=1)


@dataclass(frozen=True)
class Observations:
    """n weighted sums over `sites`. Queries have the same type as labels, with NaN for their `values`."""

    sites: Sites
    operator: csr_array | None  # (n, sites); None is the identity, and costs nothing
    values: np.ndarray  # (n,) in kcal/mol
    groups: np.ndarray  # (n,) integers: the members of a group are left out together
    noise_classes: np.ndarray  # (n,) integers from 0: the members of a class are equally noisy
    rows: np.ndarray  # (n,) by which their data set names them

    @classmethod
    def of(
        cls,
        sites: Sites,
        *,
        operator: csr_array | None = None,
        values: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        noise_classes: np.ndarray | None = None,
    ) -> Self:
        """By default, one query at each site, in a group of its own and of the first noise class."""
        count = len(sites) if operator is None else operator.shape[0]
        return cls(
            sites,
            operator,
            np.full(count, np.nan) if values is None else values,
            np.arange(count) if groups is None else groups,
            np.zeros(count, int) if noise_classes is None else noise_classes,
            np.arange(count),
        )

    @classmethod
    def join(cls, *runs: Self) -> Self:
        """Several runs of observations, as one."""
        from scipy.sparse import block_diag, eye_array

        operators = [eye_array(len(run)) if run.operator is None else run.operator for run in runs]
        names = ("values", "groups", "noise_classes", "rows")
        by_observation = [np.concatenate([getattr(run, name) for run in runs]) for name in names]
        return cls(Sites.join(*(run.sites for run in runs)), block_diag(operators, "csr"), *by_observation)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, chosen: Selection) -> Self:
        """Some of the observations, with only the sites that they need."""
        if self.operator is None:
            sites = self.sites.take(chosen)
            operator = None
        else:
            rows = self.operator[np.arange(len(self))[chosen]]
            needed = np.unique(rows.indices)
            sites = self.sites.take(needed)
            operator = rows[:, needed]
        by_observation = (self.values, self.groups, self.noise_classes, self.rows)
        return type(self)(sites, operator, *(array[chosen] for array in by_observation))

    def at_places(self, places: np.ndarray) -> Self:
        """The same observations, for `Blocks` in which their sites have other places."""
        return replace(self, sites=replace(self.sites, places=places))

    def in_groups(self, groups: np.ndarray) -> Self:
        """The same observations, in other groups."""
        return replace(self, groups=groups)

    def squared(self) -> Self:
        """The sums with squared coefficients, by which the variances of independent sites add up."""
        return self if self.operator is None else replace(self, operator=self.operator.power(2))

    def as_queries(self) -> Self:
        """The same sums, without their values and groups."""
        return self.of(self.sites, operator=self.operator, noise_classes=self.noise_classes)

    def observe(self, by_site: np.ndarray) -> np.ndarray:
        """A x, for an array x whose first axis runs over the sites."""
        return by_site if self.operator is None else self.operator @ by_site

    def observe_pairs(self, by_pair: np.ndarray, other: Observations) -> np.ndarray:
        """A K Bᵀ, for a matrix K between our sites and those of `other`, whose operator is B."""
        return other.observe(self.observe(by_pair).T).T

    @property
    def counts(self) -> np.ndarray:
        """The net number of atoms of each element, of shape (n, elements)."""
        counts = self.observe(self.sites.counts)
        return counts if self.operator is None else counts.round(_COUNT_DECIMALS)

    @property
    def holds(self) -> np.ndarray:
        """Whether any site has each element, of shape (n, elements)."""
        return self.squared().observe(self.sites.counts) > 0

    @property
    def are_values(self) -> np.ndarray:
        """A mask of those that are no components of a gradient."""
        return self.sites.are_values if self.operator is None else np.ones(len(self), bool)

    @property
    def first_baseline(self) -> np.ndarray:
        """What the uncorrected first baseline gives for each observation."""
        return self.observe(self.sites.first_baseline)

    @property
    def squared_norms(self) -> np.ndarray:
        """Each observation's sum of squared coefficients."""
        return np.ones(len(self)) if self.operator is None else self.operator.power(2).sum(axis=1)

    def arrays(self) -> list[np.ndarray]:
        """All of the content, for a hash."""
        operator = [] if self.operator is None else [self.operator.data, self.operator.indices, self.operator.indptr]
        return [*vars(self.sites).values(), *operator, self.values, self.groups, self.noise_classes]
