"""Addresses, tokens and the channel settings that both sides must agree on."""

import ipaddress
import re

from evalfleet.spec.errors import ConfigurationError

# A frozen peer is noticed within a ping's interval and its time-out.
_PING_MS = 3_000
_COMMON = [
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    # A fixed window. To fit one to the network, gRPC would answer most messages with a ping.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 * 2**20),
    ("grpc.http2.max_frame_size", 4 * 2**20),
    ("grpc.enable_channelz", 0),
]
CLIENT_OPTIONS = [
    *_COMMON,
    ("grpc.keepalive_time_ms", _PING_MS),
    ("grpc.keepalive_timeout_ms", _PING_MS),
    ("grpc.http2.ping_timeout_ms", _PING_MS),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", 3_000),  # In spite of its name, the time-out to connect.
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.use_local_subchannel_pool", 1),
]
SERVER_OPTIONS = [
    *_COMMON,
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.min_ping_interval_without_data_ms", _PING_MS // 2),
    # Clients learn of new schedulers only when a connection closes.
    ("grpc.max_connection_age_ms", 300_000),
    ("grpc.max_receive_message_length", 32 * 2**20),
    ("grpc.so_reuseport", 0),
    # A client may open a call for each of its jobs at once. gRPC would cancel all but about 1,000.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
]


def client_options(address: str) -> list[tuple[str, object]]:
    """gRPC would send even a call to this machine through the proxy that `https_proxy` names."""
    host, _ = split_address("address", address)
    return [*CLIENT_OPTIONS, ("grpc.enable_http_proxy", int(not _is_this_machine(host)))]


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]").removeprefix("::ffff:"))
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def split_address(field: str, address: object) -> tuple[str, int]:
    found = isinstance(address, str) and re.fullmatch(r"([\w.-]+|\[[\w:.]+\]):(\d{1,5})", address)
    if not found or int(found[2]) > 65_535:
        raise ConfigurationError(f"{field}: expected HOST:PORT, got {address!r}")
    return found[1], int(found[2])


def bearer(field: str, token: object) -> str:
    """The `authorization` header for a token. Space around it, as a file leaves, is dropped."""
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token.strip()):
        raise ConfigurationError(f"{field}: expected printable ASCII with no spaces")
    return f"Bearer {token.strip()}"
