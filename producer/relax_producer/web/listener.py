"""The server's port, which is opened only if that is safe."""

import ipaddress
import socket

from relax_core.errors import InputError, RelaxError
from relax_core.settings import Settings
from relax_producer.web.common.tokens import tokens_of


def bound(settings: Settings, host: str, port: int) -> socket.socket:
    tokens = tokens_of(settings)
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = found[0]
        if not (tokens or ipaddress.ip_address(address[0]).is_loopback):
            raise InputError(
                f"other machines could reach {address[0]}, and there is no token. Set RELAX_TOKEN to a long secret,",
                "or leave out {host}.",
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise RelaxError(
            f"cannot listen on {host}, port {port}: {error}.", "Check {host}, or try another {port}."
        ) from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
