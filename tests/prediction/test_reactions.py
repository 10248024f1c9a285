import pytest

from deltaml.errors import Refusal
from deltaml.molecules.reactions import parse

NAMES = dict.fromkeys(["a", "b", "c", "1", "2", "12", "2-butene", "nh4+", "oh-", "acetic acid", "C=C"], True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + 2 b -> c", {"a": -1, "b": -2, "c": 1}),
        ("a+2b->c", {"a": -1, "b": -2, "c": 1}),
        ("1/2 a + 0.5*b → a", {"a": 0.5, "b": -0.5}),
        ("2 + 2 1 = 12", {"2": -1, "1": -2, "12": 1}),
        ("nh4+ + oh- <=> 2 2-butene", {"nh4+": -1, "oh-": -1, "2-butene": 2}),
        ("2 acetic acid --> C=C", {"acetic acid": -2, "C=C": 1}),
    ],
)
def test_spellings(text, expected):
    assert parse(text, NAMES) == expected


@pytest.mark.parametrize("text", ["", "a", "a ->", "a -> b -> c", "21 -> a", "a + -> b", "1/0 a -> b", "twice -> a"])
def test_what_is_not_a_reaction_of_known_molecules(text):
    with pytest.raises(Refusal):
        parse(text, NAMES | {"twice": False})
