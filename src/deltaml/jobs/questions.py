"""The jobs of `explore`: one for each question, under the rule `explore_<question>`."""

from collections import Counter
from collections.abc import Sequence

from deltaml.errors import Refusal
from deltaml.fits.budget import budget
from deltaml.jobs.plan import Job, Plan
from deltaml.jobs.resources import Demand, Sizer
from deltaml.models import MODELS
from deltaml.study.explore import Explore

PREFIX = "explore_"
JUDGED_TOGETHER = 4000
MOST_TRAINED = 2000

_SCIKIT = 130e6  # bytes of scikit-learn and SciPy, imported
_MOST_CLASSES = 100


def check_classes(cells: Sequence[str]) -> None:
    """Refuse a column that cannot hold classes."""
    sizes = Counter(filter(None, cells))
    if not 2 <= (count := sum(size > 1 for size in sizes.values())) <= _MOST_CLASSES:
        raise Refusal(
            f"explore.classes: the column has {len(sizes)} different values, {count} of them on two or more molecules. "
            f"From 2 to {_MOST_CLASSES} such classes are needed. Sort a continuous value into bins first"
        )


def add_questions(
    plan: Plan, section: Explore, sizer: Sizer, described: list[str], splits: str, tables: str
) -> list[str]:
    """Add the jobs, which wait for the receipts of the descriptors, splits and tables, and give their receipts."""
    study, count, held = plan.study, sizer.count, sizer.with_levels()
    model, anchored = study.explored[0], min(1, count / 5000)

    def add(question: str, needs: list[str], memory: float, seconds: float, *keys: str) -> str:
        demand = Demand(held.memory + _SCIKIT + 3000 * count + memory, held.seconds + 2 + seconds, 400 * count)
        depends = section.model_dump(include=set(keys)), study.unit
        return plan.add(PREFIX + question, question, Job(needs, demand, 1, {"question": question}), depends)

    def fitting(size: int, entries: float) -> tuple[float, float]:
        """The memory of the model on `size` molecules, and the time of that many kernel `entries`."""
        memory = 2 * sizer.described(model) + budget(MODELS[model], size, study.memory).memory
        return _SCIKIT + memory, 5 + entries * (sizer.entry_seconds(model) + 5e-7)

    receipts = [add("vectors", [splits, *described], 5 * sizer.described(model), 3e-5 * count)]
    vectors, graphs = receipts[:1], len(section.maps)
    receipts.append(add("maps", vectors, 500e6 * anchored**2, graphs * 10 * anchored, "maps", "neighbours"))
    seconds = 5e-9 * count**2 if section.clustering == "blocks" else 2e-4 * count
    memory = (300 * section.neighbours + 3000 * len(study.pairs) * len(study.models) * (1 + len(study.sizes))) * count
    receipts.append(add("clusters", [*vectors, tables], memory, seconds, "clustering", "clusters", "neighbours"))
    if section.classes:
        receipts.append(add("classes", vectors, 250e6 * anchored, 20 * anchored + 1e-3 * count, "neighbours"))
    if study.pairs:
        size = min(count, JUDGED_TOGETHER)
        receipts.append(add("suspects", [splits, *described], *fitting(size, count * size)))
    if width := len(section.compared(study)):
        receipts.append(add("levels", [splits], 1e5 * width**2 + 40 * width * count, width * anchored, "levels"))
    if section.search:
        size = min(count, section.search.evaluations)
        receipts.append(add("search", vectors, *fitting(min(count, MOST_TRAINED), size**2 * (30 + size / 8)), "search"))
    return receipts
