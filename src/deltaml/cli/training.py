"""What `deltaml train` does."""

from pathlib import Path

from deltaml import shipped
from deltaml.cli.output import destination, say
from deltaml.cli.tally import errors_in_words
from deltaml.errors import Refusal
from deltaml.models import model_names
from deltaml.pipeline.pipeline import Pipeline
from deltaml.pipeline.reading import Reader
from deltaml.prediction import file, training
from deltaml.prediction.route import check_route, measure_route
from deltaml.storage.housekeeping import using
from deltaml.study.differences import unlearnable
from deltaml.study.fields import nearest
from deltaml.study.loading import load_study
from deltaml.study.recipe import PAIRING, Recipe
from deltaml.study.schema import Study, baseline_names
from deltaml.study.surfaces import surface_problems


def train(
    study_file: Path,
    output: Path,
    *,
    target: str | None = None,
    baseline: str | None = None,
    model: str | None = None,
    smiles: bool = False,
) -> None:
    """Train one of the study's recipes on all of its labels, and write the model's file."""
    study = load_study(study_file, to_run=False)
    recipe = chosen_recipe(study, target, baseline, model)
    requirements = recipe.training_requirements(study.validation.own_groups, study.validation.test)
    study_file = shipped.study_file(study_file)
    path = destination(output, [study_file, *Reader(study, requirements).files()])
    if smiles:
        check_route(recipe)
    route = f"{recipe.model} for {recipe.target} from {recipe.baseline_label}"
    with using(study.cache, study_file, f"train {route}") as cache:
        pipeline = Pipeline.of(study, requirements, cache=cache)
        pipeline.dataset.check_usable()
        say(pipeline.dataset.summary(10))
        trained = training.train(pipeline, recipe, name=study.name)
    say(f"Trained {route}, with geometry {recipe.geometry}")
    if trained.notes["outliers"]:
        say(training.outliers_in_words(trained))
    validated = trained.notes["validated"]
    left_out = f"leaving out one {validated['grouping']} group at a time"
    if "mae" in validated:
        errors = errors_in_words(validated, recipe.unit, "labels" if recipe.differences else "molecules")
        say(f"Validated error, {left_out}: {errors}")
    if "forces" in validated:
        errors = errors_in_words(validated["forces"], recipe.unit, "components", per="/Å")
        say(f"Validated error of forces, {left_out}: {errors}")
    if study.validation.test:
        say("The molecules of `validation.test` were not trained on")
    if smiles:
        trained.notes["smiles"] = measure_route(trained)
        say(f"Error from SMILES: {errors_in_words(trained.notes['smiles'], recipe.unit)}")
    file.save(trained, path)
    say(f"Wrote {output}")


def chosen_recipe(study: Study, target: str | None, baseline: str | None, model: str | None) -> Recipe:
    """The recipe that the flags name. By default it has the study's last target, comparable baseline and model."""
    if not (target or study.targets):
        raise Refusal("targets: name at least one level to predict, or give --target")
    target = target or study.targets[-1]
    model = (model or study.models[-1]).strip().lower()
    names = tuple(dict.fromkeys(baseline_names(baseline)))
    for name in (target, *names):
        if name not in study.declared:
            raise Refusal(f"`{name}` is not under the study's `levels`. {nearest(name, study.declared)}")
    if model not in study.models and model not in model_names():
        raise Refusal(f"--model: `{model}` is not known. {nearest(model, model_names())}")
    if problem := next(unlearnable(study.model_copy(update={"targets": (target,)})), None):
        raise Refusal(problem)
    if problem := next(surface_problems(study.recipe(target, (), model)), None):
        raise Refusal(problem)
    choices = [names] if baseline else [(), *study.baselines]
    comparable = [recipe for recipe in (study.recipe(target, each, model) for each in choices) if recipe.comparable]
    if not comparable:
        subject = f"--baseline: `{baseline}`" if baseline else f"--model: `{model}`"
        raise Refusal(f"{subject} cannot be compared with `{target}`: {PAIRING}")
    return comparable[-1]
