"""Marks as ready-packed flow-mods. A shuffle can need thousands, and Ryu's objects are slow."""

import socket
import struct
from functools import cache, lru_cache

from controller.openflow.marks import Traffic
from controller.openflow.rules import COOKIE, COOKIE_MASK
from controller.openflow.ryu_api import ofproto

# The header, then cookie and mask, table, command, two timeouts, priority, buffer, out port and
# group, and flags.
_FLOW_MOD = struct.Struct("!BBHI QQ BB HH H I II H2x")
_SET_DSCP = struct.Struct("!HH4x HH IB7x")
_GOTO = struct.Struct("!HHB3x")


def add_mark(
    traffic: Traffic, queue: int, serial: int, table: int, goto: int, *, recount: bool
) -> bytes:
    """Adding over a rule with the same match replaces it, and keeps its counters unless told."""
    priority, match = _priority_and_match(traffic)
    rest = match + _steps(queue, goto)
    flags = ofproto.OFPFF_RESET_COUNTS if recount else 0
    return _head(ofproto.OFPFC_ADD, table, priority, COOKIE | serial, 0, flags, len(rest)) + rest


def delete_mark(traffic: Traffic, table: int) -> bytes:
    priority, match = _priority_and_match(traffic)
    command = ofproto.OFPFC_DELETE_STRICT
    return _head(command, table, priority, COOKIE, COOKIE_MASK, 0, len(match)) + match


@lru_cache(maxsize=64)
def _head(
    command: int, table: int, priority: int, cookie: int, mask: int, flags: int, rest_bytes: int
) -> bytes:
    header = ofproto.OFP_VERSION, ofproto.OFPT_FLOW_MOD, _FLOW_MOD.size + rest_bytes, 0
    anywhere = ofproto.OFP_NO_BUFFER, ofproto.OFPP_ANY, ofproto.OFPG_ANY
    return _FLOW_MOD.pack(*header, cookie, mask, table, command, 0, 0, priority, *anywhere, flags)


@cache
def _steps(queue: int, goto: int) -> bytes:
    apply, set_field = ofproto.OFPIT_APPLY_ACTIONS, ofproto.OFPAT_SET_FIELD
    set_dscp = _SET_DSCP.pack(apply, 24, set_field, 16, ofproto.OXM_OF_IP_DSCP, queue)
    return set_dscp + _GOTO.pack(ofproto.OFPIT_GOTO_TABLE, _GOTO.size, goto)


@lru_cache(maxsize=65536)
def _priority_and_match(traffic: Traffic) -> tuple[int, bytes]:
    rule = traffic.rule(None)
    fields = b"".join(_field(name, value) for name, value in rule.match)
    match = struct.pack("!HH", ofproto.OFPMT_OXM, 4 + len(fields)) + fields
    return rule.priority, match + bytes(-len(match) % 8)


@lru_cache(maxsize=4096)
def _field(name: str, value: int | str) -> bytes:
    header: int = getattr(ofproto, f"OXM_OF_{name.upper()}")
    size = header & 0xFF
    packed = socket.inet_aton(value) if isinstance(value, str) else value.to_bytes(size, "big")
    return header.to_bytes(4, "big") + packed
