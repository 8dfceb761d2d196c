import asyncio
import contextlib
import select
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security
from tornado.iostream import SSLIOStream

from facescale.runtime.tls import contain_broken_pipes


@contextlib.contextmanager
def connected(security):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        serving = security.get_listen_args("scheduler")["ssl_context"]
        far = pool.submit(lambda: serving.wrap_socket(server.accept()[0], server_side=True))
        calling = security.get_connection_args("client")["ssl_context"]
        with calling.wrap_socket(socket.create_connection(server.getsockname())) as near, far.result() as other:
            other.send(b"1")
            near.recv(1)
            yield near, other


def test_a_broken_pipe_leaves_other_connections_alone():
    async def break_one():
        with connected(security) as (healthy, _), connected(security) as (doomed, leaving):
            stream = SSLIOStream(doomed)
            leaving.close()
            with pytest.raises(BrokenPipeError):  # noqa: PT012
                while select.select([doomed], [], []):
                    doomed.send(b"x")
            stream.close()
            healthy.setblocking(False)
            with pytest.raises(ssl.SSLWantReadError):
                healthy.recv(1)

    security = Security.temporary()
    contain_broken_pipes()
    asyncio.run(break_one())
