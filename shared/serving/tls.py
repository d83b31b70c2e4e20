"""Mutual TLS, and the rule that a node beyond loopback needs it."""

import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from shared.errors import InputError

CA_FILE, CERTIFICATE_FILE, KEY_FILE = "ca.pem", "cert.pem", "key.pem"


@dataclass(frozen=True)
class Tls:
    """A folder with the authority that peers must be signed by, and our own certificate and key."""

    folder: Path

    def __post_init__(self) -> None:
        try:
            context = ssl.create_default_context(cafile=self.folder / CA_FILE)
            context.load_cert_chain(self.folder / CERTIFICATE_FILE, self.folder / KEY_FILE, password="")
        except OSError as error:
            raise InputError(
                f"{self.folder} needs {CA_FILE}, {CERTIFICATE_FILE} and an unencrypted {KEY_FILE}: {error.strerror}"
            ) from None

    @classmethod
    def optional(cls, folder: Path | str | None) -> "Tls | None":
        return None if folder is None else cls(Path(folder))

    def _read(self) -> list[bytes]:
        return [(self.folder / name).read_bytes() for name in (CA_FILE, KEY_FILE, CERTIFICATE_FILE)]

    def channel_credentials(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(*self._read())

    def server_credentials(self) -> grpc.ServerCredentials:
        authority, key, certificate = self._read()
        return grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Listening:
    """Where a node listens, and who may talk to it."""

    host: str
    port: int
    http_port: int
    tls: Tls | None = None
    insecure: bool = False
    http_names: tuple[str, ...] = ()  # host names that browsers may use, beside localhost

    def __post_init__(self) -> None:
        if not (is_loopback(self.host) or self.tls or self.insecure):
            raise InputError(
                f"listening on {self.host} lets anyone who can reach it move the surface: "
                "give --tls (`psilink certs` makes a test set), or --insecure on a network that you trust"
            )
