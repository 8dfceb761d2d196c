"""Labels from the paths of images."""

import posixpath
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from facescale.errors import InputError
from facescale.store.names import to_arrow, to_text

RULES = ("folder", "filename", "stem", "none")
_NUMBER = re.compile(r"[\s_.-]+(\d+|\(\d+\))$")


def composed(text: str) -> str:
    """One spelling for an accented name, whichever system wrote it. A no-break space is a space."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def text_column(texts: list[str]) -> Any:
    """Arrow text, with null for the empty string. A file name need not be valid Unicode, but an id must be."""
    column = to_text([text if text.isascii() else text.encode(errors="backslashreplace").decode() for text in texts])
    if all(texts):
        return column
    present = to_arrow(np.array(list(map(bool, texts))))
    return type(column).from_buffers(len(texts), *column.buffers()[1:], present.buffers()[1])


def path_labels(
    ids: Sequence[str], top: str, rule: str | None, pattern: str | None, source: object
) -> list[str] | None:
    """A label for each id, or None. `top` names the folder that the ids are relative to."""
    if pattern is not None:
        return _matched(ids, pattern)
    rule = rule or _default_rule(ids, source)
    if rule == "none":
        return None
    if rule == "folder":
        labels = (path.rpartition("/")[0].rpartition("/")[2] or top for path in ids)
    else:
        stems = (posixpath.splitext(path.rpartition("/")[2])[0] for path in ids)
        labels = stems if rule == "stem" else (_NUMBER.sub("", stem) or stem for stem in stems)
    return [sys.intern(composed(label)) for label in labels]  # a person's faces share one string


def _default_rule(ids: Sequence[str], source: object) -> str:
    depths = {path.count("/"): path for path in ids}
    if set(depths) in ({0}, {1}):
        return "folder" if 1 in depths else "none"
    examples = " and ".join(list(depths.values())[:2])
    raise InputError(
        f"Cannot tell the people in {source} from paths such as {examples}. "
        f"Say where labels come from, with --labels {'|'.join(RULES)}|FILE or --label-pattern."
    )


def _matched(ids: Sequence[str], pattern: str) -> list[str]:
    try:
        expression = re.compile(composed(pattern))
    except re.error as error:
        raise InputError(f"--label-pattern {pattern!r} is not a regular expression: {error}.") from None
    if not expression.groups:
        raise InputError(f"--label-pattern {pattern!r} has no group. Put the label's part in parentheses.")
    labels = []
    for path in ids:
        found = expression.search(composed(path))
        if not found or not found[1]:
            raise InputError(f"--label-pattern {pattern!r} finds no label in {path}. Change it to fit every path.")
        labels.append(found[1])
    return labels
