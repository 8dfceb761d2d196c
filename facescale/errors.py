"""The errors that users see. A message names the file, the cause and the way out."""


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
    def at(cls, path: object, cause: str) -> "DamagedError":
        return cls(f"{path} is damaged: {cause}. Restore it from a copy, or make it again from its source.")
