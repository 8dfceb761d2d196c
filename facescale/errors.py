"""The errors that users see. A message names the file, the cause and the way out."""

import re

# Before the host, a key may hold slashes, which tells it from a port. After the path, a query may be a signature.
_KEYS = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:]*:(?!\d+/)\S*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?\w[\w-]*=[^\s'\"]*")


def without_secrets(text: str) -> str:
    """Text less the passwords, keys and signatures in its URLs."""
    return _QUERY.sub(r"\1", _KEYS.sub("", text))


class FacescaleError(Exception):
    """A job could not be done. The command exits with status 1."""


class InputError(FacescaleError, ValueError):
    """The input or the call is wrong. The command exits with status 2."""


class MissingError(InputError, FileNotFoundError):
    """A path that the call names does not exist."""


class ExistsError(InputError, FileExistsError):
    """Writing the output would replace something that must be kept."""


class DamagedError(InputError):
    """Stored data is missing, cut short or fails its checksum."""

    @classmethod
    def at(cls, path: object, cause: str) -> DamagedError:
        return cls(f"{path} is damaged: {cause}. Restore it from a copy, or make it again from its source.")
