"""A TCP proxy on loopback that simulates the failures of the server behind it."""

import socket
import threading
from contextlib import contextmanager, suppress


@contextmanager
def run_tcp_proxy(port, upstream):
    """Proxy TCP connections from `port` to `upstream` during the block, then close them all.

    Yields an event. While it is cleared, connections are accepted and acknowledged but no data is forwarded, as with a
    server process that is frozen.
    """
    sockets, closing, forwarding = [], threading.Event(), threading.Event()
    forwarding.set()

    def copy_data(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                forwarding.wait()
                sink.sendall(data)
            forwarding.wait()
            sink.shutdown(socket.SHUT_WR)

    def accept_connections(listener):
        while not closing.is_set():
            with suppress(TimeoutError):
                pair = [listener.accept()[0], socket.create_connection(upstream)]
                sockets.extend(pair)
                for direction in (pair, pair[::-1]):
                    threading.Thread(target=copy_data, args=direction, daemon=True).start()

    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.settimeout(0.05)
        accept_thread = threading.Thread(target=accept_connections, args=[listener])
        accept_thread.start()
        try:
            yield forwarding
        finally:
            closing.set()
            forwarding.set()
            accept_thread.join()
            for connection in sockets:
                with connection, suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
