"""A throwaway certificate authority for a testbed."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import trustme

from shared.errors import InputError
from shared.files import make_folder
from shared.serving import tls

PARTIES = ("bs", "irs", "client")
LIFETIME = timedelta(days=825)


def write_certificates(folder: Path, hosts: Sequence[str]) -> None:
    """The authority's own key is not kept, so nothing more can ever be signed with it."""
    if any((folder / party).exists() for party in PARTIES):
        raise InputError(f"{folder} already holds certificates: choose another --out")
    authority = trustme.CA(organization_name="psilink testbed")
    for party in PARTIES:
        names = [party] if party == "client" else [party, "localhost", "127.0.0.1", "::1", *hosts]
        try:
            leaf = authority.issue_cert(*names, common_name=party, not_after=datetime.now(UTC) + LIFETIME)
        except ValueError as error:
            raise InputError(f"a --host is not a name or an address: {error}") from None
        make_folder(folder / party)
        (folder / party / tls.KEY_FILE).touch(mode=0o600)
        leaf.private_key_pem.write_to_path(folder / party / tls.KEY_FILE)
        leaf.cert_chain_pems[0].write_to_path(folder / party / tls.CERTIFICATE_FILE)
        authority.cert_pem.write_to_path(folder / party / tls.CA_FILE)
