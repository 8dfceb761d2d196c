"""Requests to storage across a network: made side by side, repeated when they fail, and never quoting a secret."""

import asyncio
import errno
import io
import random
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import dask.config
import fsspec
from dask.utils import parse_timedelta

from facescale.errors import FacescaleError, InputError, without_secrets

_AT_ONCE = 64  # requests
_PATIENCE, _FIRST_PAUSE, _LONGEST_PAUSE = "30 s", 0.02, 5.0
_QUERY = re.compile(r"\?\w[\w-]*=\S*")  # a file system may quote a path without its scheme
_ANSWERS = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError)
_MISTAKES = (ValueError, TypeError, LookupError, NotImplementedError, MemoryError)


def file_system(url: str) -> tuple[Any, str]:
    """The file system that serves a URL, and the path on it."""
    options: dict[str, Any] = {}
    if re.match(r"s3a?://", url):
        if re.match(r"s3a?://[^/]*[:@]", url) and "@" in url:
            raise InputError(
                f"The URL of {without_secrets(url)} holds keys. "
                "Give them as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in ~/.aws/credentials."
            )
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        # Cached listings go stale, and with max_concurrency every read begins with a request for the size.
        options = {"use_listings_cache": False, "max_concurrency": 1}
        options["config_kwargs"] = {"max_pool_connections": _AT_ONCE, **own}
    try:
        return fsspec.url_to_fs(url, **options)  # type: ignore[no-any-return]
    except (ImportError, ValueError) as error:
        raise InputError(without_secrets(f"Cannot open {url} here: {error}.")) from None


def request(place: object, call: Callable[[], Any]) -> Any:
    """The answer to a request about `place` that does no harm if it is made twice."""
    retries = _Retries(place)
    while True:
        try:
            return call()
        except Exception as error:
            time.sleep(retries.pause_after(error))


def requests(place: object, fs: Any, method: str, calls: Sequence[tuple[tuple[str, ...], dict[str, int]]]) -> list[Any]:
    """The answers to many calls of one method, which are made side by side if the file system can.

    A call is its paths, which file systems give different names, and its options.
    """
    if not fs.async_impl:
        return [request(place, lambda call=call: getattr(fs, method)(*call[0], **call[1])) for call in calls]  # type: ignore[misc]
    from fsspec.asyn import sync

    answers, waiting = [None] * len(calls), list(enumerate(calls))[::-1]

    async def lane() -> None:
        while waiting:
            (number, call), retries = waiting.pop(), _Retries(place)
            while True:
                try:
                    answers[number] = await getattr(fs, f"_{method}")(*call[0], **call[1])
                    break
                except Exception as error:
                    await asyncio.sleep(retries.pause_after(error))

    async def lanes() -> None:
        await asyncio.gather(*(lane() for _ in range(min(_AT_ONCE, len(calls)))))

    try:
        sync(fs.loop, lanes)
    finally:
        waiting.clear()  # after a failure or Ctrl-C, no lane begins another request
    return answers


class _Retries:
    def __init__(self, place: object) -> None:
        self.place, self.pause = place, _FIRST_PAUSE
        self.first_failure: float | None = None

    def pause_after(self, error: Exception) -> float:
        """How long to wait before asking again. Raises if asking again would not help."""
        # The libraries' own messages quote the whole URL, so none is chained.
        cause = _QUERY.sub("", without_secrets(str(error) or type(error).__name__)).rstrip(".")
        if isinstance(error, PermissionError) or "CredentialsError" in type(error).__name__:
            raise InputError(f"The storage refused {self.place} ({cause}). Check the keys and their rights.") from None
        if isinstance(error, _ANSWERS):
            raise type(error)(f"{self.place}: {cause}") from None
        if isinstance(error, _MISTAKES) or "ParamValidation" in type(error).__name__:
            raise InputError(f"Cannot use {self.place}: {cause}.") from None
        if getattr(error, "errno", None) in (errno.EINVAL, errno.ENOSPC):  # s3fs reports a failed condition as EINVAL
            raise OSError(error.errno, f"{self.place}: {cause}") from None  # type: ignore[attr-defined]
        patience = parse_timedelta(dask.config.get("facescale.storage-wait", _PATIENCE))
        self.first_failure = self.first_failure or time.monotonic()
        if time.monotonic() - self.first_failure > patience:
            raise FacescaleError(
                f"Requests for {self.place} failed for {patience:g} s ({cause}). "
                "Check the storage, and run the same command again to go on."
            ) from None
        self.pause = min(2 * self.pause, _LONGEST_PAUSE)
        return self.pause * random.uniform(0.5, 1)


class RangeStream(io.RawIOBase):
    """A file read by ranges, so that a failed request is repeated alone."""

    def __init__(self, size: int, fetch: Callable[[int, int], Any]) -> None:
        self._size, self._fetch, self._position = size, fetch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Cannot seek before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._size)

    def _take(self, count: int) -> bytes:
        start = self._position
        self._position = max(start, min(start + count, self._size))
        return bytes(self._fetch(start, self._position)) if self._position > start else b""
