"""Where the nodes listen unless told otherwise."""

LOOPBACK = "127.0.0.1"
NO_IRS = "none"  # in place of an address, for a radio with no way back
BS_PORT, IRS_PORT = 50051, 50053  # gRPC; each node's HTTP port is the next


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


DEFAULT_BS, DEFAULT_IRS = address(LOOPBACK, BS_PORT), address(LOOPBACK, IRS_PORT)
