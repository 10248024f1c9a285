"""Values that are known only up to one zero for each group, as observations that do not depend on it."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from deltaml.fits.observations import Observations


def contrasts(labels: Observations) -> Observations:
    """Each label of a group but its first, less the mean of those before it. Their noises are uncorrelated."""
    earlier: dict[int, list[int]] = defaultdict(list)
    rows = {}
    for index, group in enumerate(labels.groups.tolist()):
        if members := earlier[group]:
            rows[index] = dict.fromkeys(members, -1 / len(members)) | {index: 1.0}
        members.append(index)
    return _combined(labels, rows)


def centred(labels: Observations) -> Observations:
    """Each label less its group's mean. One that is alone in its group is left out."""
    members: dict[int, list[int]] = defaultdict(list)
    for index, group in enumerate(labels.groups.tolist()):
        members[group].append(index)
    rows = {}
    for index, group in enumerate(labels.groups.tolist()):
        if (size := len(members[group])) > 1:
            rows[index] = dict.fromkeys(members[group], -1 / size) | {index: 1 - 1 / size}
    return _combined(labels, rows)


def _combined(labels: Observations, rows: dict[int, dict[int, float]]) -> Observations:
    """Sums of labels that have one site each. A sum keeps the row and group of the label under which it is listed."""
    from scipy.sparse import csr_array

    coefficients = np.array([coefficient for row in rows.values() for coefficient in row.values()])
    columns = np.array([index for row in rows.values() for index in row], int)
    operator = csr_array((coefficients, columns, np.cumsum([0, *map(len, rows.values())])), (len(rows), len(labels)))
    listed = labels.take(np.array(list(rows), int))
    sums = replace(listed, sites=labels.sites, operator=operator, values=operator @ labels.values)
    return sums.take(slice(None))
