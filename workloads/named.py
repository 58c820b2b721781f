"""Turns a text such as `terasort:size_mb=50` into a call."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from controller.model.errors import InputError
from controller.model.parameters import convert_parameters, split_parameters

Made = TypeVar("Made")


def make_named(
    what: str, text: str, makers: Mapping[str, Callable[..., Made]], first_argument: object
) -> Made:
    name, given = split_parameters(text)
    if name not in makers:
        raise InputError(f"no {what} is called {name!r}; choose from {', '.join(makers)}")
    return makers[name](first_argument, **convert_parameters(name, makers[name], given))
