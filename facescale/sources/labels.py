"""Labels from the paths of images."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence

from facescale.errors import InputError

RULES = ("folder", "filename", "stem", "none")
_NUMBER = re.compile(r"[\s_.-]+(\d+|\(\d+\))$")


def composed(text: str) -> str:
    """One spelling for an accented name, whichever system wrote it."""
    return unicodedata.normalize("NFC", text)


def path_labels(
    ids: Sequence[str], top: str, rule: str | None, pattern: str | None, source: object
) -> list[str] | None:
    """A label for each id, or None. `top` names the folder that the ids are relative to."""
    if pattern is not None:
        if rule is not None:
            raise InputError("--labels and --label-pattern both say where labels come from. Give only one.")
        return _matched(ids, pattern)
    rule = rule or _default_rule(ids, source)
    if rule not in RULES:
        raise InputError(f"--labels is {rule!r}. Use one of {', '.join(RULES)}.")
    if rule == "none":
        return None
    if rule == "folder":
        return [composed(posixpath.basename(posixpath.dirname(path)) or top) for path in ids]
    stems = [composed(posixpath.splitext(posixpath.basename(path))[0]) for path in ids]
    return stems if rule == "stem" else [_NUMBER.sub("", stem) or stem for stem in stems]


def _default_rule(ids: Sequence[str], source: object) -> str:
    depths = {path.count("/"): path for path in ids}
    if set(depths) in ({0}, {1}):
        return "folder" if 1 in depths else "none"
    examples = " and ".join(list(depths.values())[:2])
    raise InputError(
        f"Cannot tell the people in {source} from paths such as {examples}. "
        f"Say where labels come from, with --labels {'|'.join(RULES)} or --label-pattern."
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
