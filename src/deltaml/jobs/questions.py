"""The jobs of `explore`: one for each question, under the rule `explore_<question>`."""

from collections.abc import Iterator
from typing import NamedTuple

from deltaml.explore.limits import JUDGED_TOGETHER, MOST_TRAINED
from deltaml.jobs.plan import Job, Plan
from deltaml.jobs.resources import Demand, FitSize, Sizer
from deltaml.study.explore import Explore

_LIBRARIES = 180e6  # bytes of scikit-learn, SciPy and pandas, imported
_FITTING = 130e6  # bytes of the compiled kernels
_ANCHORS = 5000  # molecules, beyond which graphs grow no larger


class _Question(NamedTuple):
    """A question, what it takes beyond the study's levels, and the keys of the section that it depends on."""

    name: str
    memory: float
    seconds: float
    keys: tuple[str, ...] = ()


def add_questions(plan: Plan, section: Explore, sizer: Sizer, fingerprint: object) -> None:
    """Add the jobs, whose results depend on the study's `fingerprint` and on their own keys."""
    base = sizer.with_levels()
    for question in _questions(section, sizer):
        memory = base.memory + _LIBRARIES + 3000 * sizer.count + question.memory
        demand = Demand(memory, base.seconds + 2 + question.seconds, 400 * sizer.count)
        job = Job(f"explore_{question.name}", {"question": question.name}, demand)
        plan.add(question.name, job, (fingerprint, section.model_dump(include=set(question.keys))))


def _questions(section: Explore, sizer: Sizer) -> Iterator[_Question]:
    study = sizer.study
    count = sizer.count
    model = study.explored.model
    anchored = min(1, count / _ANCHORS)

    def fitting(name: str, labels: int, kernel_entries: float, *keys: str) -> _Question:
        memory = _FITTING + 2 * sizer.descriptor_bytes(model) + sizer.budget(FitSize(model, labels)).memory
        return _Question(name, memory, 5 + kernel_entries * (sizer.entry_seconds(model) + 5e-7), keys)

    yield _Question("vectors", 5 * sizer.descriptor_bytes(model), 3e-5 * count)
    yield _Question("maps", 500e6 * anchored**2, len(section.maps) * 10 * anchored, ("maps", "neighbours"))
    predictions_each = len(study.recipes) * (1 + len(study.sizes))
    yield _Question(
        "clusters",
        (300 * section.neighbours + 500 * predictions_each) * count,
        5e-9 * count**2 if section.clustering == "blocks" else 2e-4 * count,
        ("clustering", "clusters", "neighbours"),
    )
    if section.classes:
        yield _Question("classes", 250e6 * anchored, 20 * anchored + 1e-3 * count, ("neighbours",))
    if study.recipes:
        batch = min(count, JUDGED_TOGETHER)
        yield fitting("suspects", batch, count * batch)
    if width := len(section.compared(study)):
        yield _Question("levels", 1e5 * width**2 + 40 * width * count, width * anchored, ("levels",))
    if section.search:
        evaluations = min(count, section.search.evaluations)
        yield fitting("search", min(count, MOST_TRAINED), evaluations**2 * (30 + evaluations / 8), "search")
