"""The conditions with which rules choose among another rule's jobs. Each compares two jobs' parameters."""


def gives_its_geometry(level, relaxation):
    return relaxation["method"] == level["geometry"]


def gives_the_study_geometry(chunk, relaxation):
    return relaxation["method"] == plan.study.geometry


def gives_its_features(chunk, level):
    at_the_study_geometry = level["geometry"] == plan.study.geometry
    return level["method"] in chunk["features"] and level["task"] == "energy" and at_the_study_geometry


def same_description(this, other):
    return this["model"] == other["model"] and list(this["features"]) == list(other["features"])


def is_its_first_chunk(chunk, other):
    """The first chunk's job also fits the representation, which the others take from the cache."""
    return same_description(chunk, other) and other["start"] == 0 < chunk["start"]


def same_fold(this, other):
    return this["fold"] == other["fold"]


def is_the_step_before(this, other):
    """A fold's large fits take their steps in turn, so that the disk holds one kernel for each fold."""
    return same_fold(this, other) and other["step"] == this["step"] - 1


def is_explored(this, chunk):
    """`screen` and `explore` work on the last model's descriptors."""
    return same_description(plan.study.explored._asdict(), chunk)
