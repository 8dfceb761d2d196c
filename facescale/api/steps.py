"""A job's steps. The keys of a step, and their types, are those of the function that it runs."""

import difflib
import inspect
import os
import posixpath
import types
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from facescale.api.checking import choice
from facescale.api.reading import ReadOptions, reading
from facescale.api.running import RunOptions
from facescale.errors import InputError
from facescale.kernels.patches.measurements import NAMES
from facescale.sources.images import parse_size
from facescale.sources.labels import RULES, path_labels
from facescale.store.location import Location

WRITES = {
    "ingest": "stack",
    "train": "model",
    "enroll": "gallery",
    "remove": "gallery",
    "identify": "matches",
    "duplicates": "pairs",
    "evaluate": "report",
    "reconstruct": "out",
    "train-prior": "prior",
    "upscale": "out",
    "fill": "out",
    "export": "out",
    "inspect": None,
}
"""Each command, and the key that names what it writes."""

Functions = Callable[[str], Callable[..., Any]]
"""Finds the public function with a name."""

_ALSO_WRITTEN = ("uncertainty",)
FACES = ("faces", "strangers")
_ARRAY_OR_PATH = {*FACES, "matches", "mask", "allowed"}  # their annotation is `Any`
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes", list: "a list"}
_NOWHERE = os.devnull  # nothing can be read or made below it


class Variable(str):
    """Text that came from the environment, which may stand for a number."""


@dataclass(frozen=True)
class Key:
    parameter: str
    kinds: frozenset[type]  # of TOML values; empty if any will do
    is_path: bool
    required: bool


@dataclass(frozen=True)
class Step:
    name: str
    verb: str
    function: Callable[..., Any]
    keys: Mapping[str, Key]
    values: Mapping[str, Any]  # by key, with paths made absolute

    def __str__(self) -> str:
        return self.name if self.name == self.verb else f"{self.name} ({self.verb})"

    @property
    def target(self) -> Location | None:
        key = WRITES[self.verb]
        return Location.of(self.values[key]) if key and key in self.values else None

    @property
    def outputs(self) -> list[Location]:
        """The target, and anything else that the step writes."""
        return [
            Location.of(self.values[key]) for key in (WRITES[self.verb] or "", *_ALSO_WRITTEN) if key in self.values
        ]

    @property
    def changes_gallery(self) -> bool:
        return WRITES[self.verb] == "gallery"

    def is_path(self, key: str) -> bool:
        return _is_path(key, self.keys[key], self.values[key], self.keys)

    def inputs(self) -> Iterator[tuple[str, str]]:
        """The key and the path of everything that the step reads."""
        for key, value in self.values.items():
            if self.is_path(key) and key not in (WRITES[self.verb], *_ALSO_WRITTEN):
                yield from ((key, path) for path in (value if isinstance(value, list) else [value]))

    def uses(self, place: Location) -> bool:
        """Whether a change to this place bears on the step."""
        own = [Location.of(path) for _, path in self.inputs()] + self.outputs
        return any(place.holds(location) or location.holds(place) for location in own)

    def __call__(self, **settings: Any) -> Any:
        """Run with these values too. A setting that the function does not have is left out."""
        known = _parameters(self.function)
        arguments = {self.keys[key].parameter: value for key, value in self.values.items()}
        arguments |= {name: value for name, value in settings.items() if name in known}
        return self.function(**arguments)

    def rehearse(self) -> None:
        """Have the function check its options, as it does before it opens anything, on paths that lead nowhere."""

        def nowhere(path: Any) -> Any:
            return list(map(nowhere, path)) if isinstance(path, list) else f"{_NOWHERE}/{Location.of(path).name}"

        values = {key: nowhere(value) if self.is_path(key) else value for key, value in self.values.items()}
        try:
            _check_late_options(values if _reads_faces(self.keys) else {})
            Step(self.name, self.verb, self.function, self.keys, values)(quiet=True)
        except (InputError, OSError) as error:
            if _NOWHERE not in str(error):
                raise


def _reads_faces(keys: Collection[str]) -> bool:
    return set(ReadOptions.__annotations__) <= set(keys)


def _check_late_options(values: Mapping[str, Any]) -> None:
    """Those that a function may look at only once it has opened its model, gallery or prior."""
    reading(values).framing(None)
    parse_size(values.get("size"))
    path_labels([], "", "none", values.get("label_pattern"), "")
    choice("measurement", values.get("measurement", NAMES[0]), NAMES)


def unknown(what: str, given: str, known: Collection[str]) -> InputError:
    close = difflib.get_close_matches(given.lower(), known, 1)
    way = f"Did you mean `{close[0]}`?" if close else f"Use one of {', '.join(known)}."
    return InputError(f"`{given}` is not {what}. {way}")


def typed(key: str, value: Any, kinds: Collection[type]) -> Any:
    """The value, if it is of one of these kinds."""
    if isinstance(value, Variable) and kinds and str not in kinds:
        value = _number(value)
    value = str(value) if isinstance(value, Variable) else value
    allowed = {*kinds, *([int] if float in kinds else [])} or set(_KINDS)
    if type(value) not in allowed:
        wanted = " or ".join(text for kind, text in _KINDS.items() if kind in (kinds or allowed))
        raise InputError(f"`{key}` is {value!r}. Give {wanted}.")
    return [typed(key, item, ()) for item in value] if isinstance(value, list) else value


def _number(text: str) -> Any:
    if text in ("true", "false"):
        return text == "true"
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text


def absolute(path: Any, folder: str) -> Any:
    if isinstance(path, list):
        return [absolute(item, folder) for item in path]
    if not isinstance(path, str) or not path:
        raise InputError(f"Expected a path or a URL in quotes, but got {path!r}.")
    if "://" in path or path.startswith("~") or os.path.isabs(path):  # noqa: PTH117
        return path
    scheme, mark, rest = folder.rpartition("://")
    return f"{scheme}{mark}{posixpath.normpath(f'{rest}/{path}')}" if mark else f"{folder}/{path}"


def read_step(table: Mapping[str, Any], name: str, folder: str, functions: Functions) -> Step:
    """`table` lacks the name. Its paths are relative to `folder`."""
    if "run" not in table:
        raise InputError(f'It has no `run`. Name its command, as in run = "{next(iter(WRITES))}".')
    verb = typed("run", table["run"], [str]).replace("_", "-")
    if verb not in WRITES:
        raise unknown("a command", verb, list(WRITES))
    function = functions(verb.replace("-", "_"))
    keys, values = keys_of(verb, function), {}
    spellings = {key.parameter: name for name, key in keys.items()} | {name: name for name in keys}
    for given, value in table.items():
        if given == "run":
            continue
        if given in RunOptions.__annotations__:
            raise InputError(f"`{given}` is for the whole job. Give it under [cluster], or to `facescale run`.")
        key = spellings.get(given.replace("-", "_"))
        if key is None:
            raise unknown(f"a key of {verb}", given, ["name", *keys])
        if key in values:
            raise InputError(f"`{given}` and `{key}` are the same key. Keep one.")
        values[key] = typed(given, value, keys[key].kinds)
    if missing := [key for key in keys if keys[key].required and key not in values]:
        raise InputError(f"It lacks {' and '.join(f'`{key}`' for key in missing)}, which {verb} needs.")
    values |= {key: absolute(value, folder) for key, value in values.items() if _is_path(key, keys[key], value, keys)}
    return Step(name, verb, function, keys, values)


def _is_path(name: str, key: Key, value: Any, keys: Collection[str]) -> bool:
    if name == "labels" and _reads_faces(keys):
        return isinstance(value, str) and value not in RULES
    return key.is_path


def keys_of(verb: str, function: Callable[..., Any]) -> dict[str, Key]:
    """By the names that the command line has, where `out` is named for what it is."""
    keys, renamed = {}, {"out": WRITES[verb], "labels": "label" if verb == "remove" else None}
    for name, (hint, required) in _parameters(function).items():
        if name not in RunOptions.__annotations__:
            key = renamed.get(name) or name.rstrip("_")
            kinds = _kinds(hint)
            is_path = name in _ARRAY_OR_PATH or os.PathLike in kinds
            toml = frozenset() if Any in kinds else frozenset(kinds & set(_KINDS))
            keys[key] = Key(name, toml, is_path, required or name == "out")
    return keys


def _parameters(function: Callable[..., Any]) -> dict[str, tuple[Any, bool]]:
    """Each parameter's annotation, and whether it is required."""
    found: dict[str, tuple[Any, bool]] = {}
    for p in inspect.signature(function).parameters.values():
        if p.kind is p.VAR_KEYWORD:
            (options,) = typing.get_args(p.annotation)
            found |= {name: (hint, False) for name, hint in options.__annotations__.items()}
        elif p.kind is not p.VAR_POSITIONAL:
            found[p.name] = p.annotation, p.default is p.empty
    return found


def _kinds(hint: Any) -> set[Any]:
    origin = typing.get_origin(hint) or hint
    if origin in (typing.Union, types.UnionType):
        return set().union(*map(_kinds, typing.get_args(hint)))
    if origin is typing.Literal:
        return set(map(type, typing.get_args(hint)))
    if isinstance(origin, type) and origin is not Any and (issubclass(list, origin) or origin is tuple):
        return {list} | (set().union(*map(_kinds, typing.get_args(hint))) & {os.PathLike})
    return {Any if isinstance(origin, str | typing.ForwardRef) else origin}
