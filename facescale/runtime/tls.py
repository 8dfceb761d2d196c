"""Keep one broken TLS connection from breaking the others.

Python leaves a broken pipe in OpenSSL's queue of errors, which a thread's connections share, and then reports it
for each of them (CPython's issue 148594). So one worker that leaves would cut a scheduler off from everyone.
"""

import contextlib
import functools
import ssl

from tornado.iostream import IOStream, SSLIOStream


@functools.cache
def contain_broken_pipes() -> None:
    """From now on, empty that queue whenever this process closes one of Dask's TLS connections."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def close_fd(self: SSLIOStream) -> None:
        IOStream.close_fd(self)
        with contextlib.suppress(ssl.SSLError):  # Python empties the queue when it refuses a cipher
            context.set_ciphers("none")

    SSLIOStream.close_fd = close_fd  # type: ignore[assignment,method-assign]
