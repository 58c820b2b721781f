"""An OpenFlow 1.3 switch with no ports: it keeps rules and answers for them, and needs no root."""

import socket
import struct
import threading
from contextlib import suppress

_HEADER = struct.Struct("!BBHI")
# Cookie and mask, table, command, two timeouts, priority; later, the length of the match.
_FLOW_MOD = struct.Struct("!QQBBHHH18xH")
_MATCH_AT = 40
_FLOW_STATS = struct.Struct("!HBx8xH10xQ16x")
# After the multipart header: the table, and later the cookie and its mask.
_FLOW_REQUEST = struct.Struct("!8xB15xQQ")
_MULTIPART = struct.Struct("!HH4x")
_VERSION = 4
_HELLO, _ECHO, _FEATURES, _MODIFY, _STATISTICS, _BARRIER = 0, 2, 5, 14, 18, 20
_ADD, _DELETE_STRICT = 0, 4
_FLOWS, _ALL_TABLES = 1, 255
_RULES_A_REPLY = 256


class StandInSwitch:
    def __init__(self, port: int) -> None:
        self.rules: dict[tuple[int, int, bytes], tuple[int, bytes]] = {}
        """By table, priority and match: each one's cookie, and the rule as a switch reports it."""
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send(_HELLO, 0)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with self._socket, self._socket.makefile("rb") as messages, suppress(ConnectionError):
            while header := messages.read(_HEADER.size):
                _, kind, length, xid = _HEADER.unpack(header)
                body = messages.read(length - _HEADER.size)
                if kind == _MODIFY:
                    self._modify(body)
                elif kind == _STATISTICS:
                    self._report(xid, body)
                elif kind == _FEATURES:
                    self._send(kind + 1, xid, struct.pack("!Q4xB11x", 1, _ALL_TABLES - 1))
                elif kind in (_ECHO, _BARRIER):
                    self._send(kind + 1, xid, body)

    def _modify(self, body: bytes) -> None:
        cookie, _, table, command, _, _, priority, match_bytes = _FLOW_MOD.unpack_from(body)
        rest = body[_MATCH_AT:]
        key = table, priority, rest[:match_bytes]
        if command == _ADD:
            length = _FLOW_STATS.size + len(rest)
            self.rules[key] = cookie, _FLOW_STATS.pack(length, table, priority, cookie) + rest
        elif command == _DELETE_STRICT:
            self.rules.pop(key, None)

    def _report(self, xid: int, request: bytes) -> None:
        kind, _ = _MULTIPART.unpack_from(request)
        chosen = self._matching(*_FLOW_REQUEST.unpack_from(request)) if kind == _FLOWS else []
        for first in range(0, len(chosen) or 1, _RULES_A_REPLY):
            end = first + _RULES_A_REPLY
            head = _MULTIPART.pack(kind, end < len(chosen))
            self._send(_STATISTICS + 1, xid, b"".join([head, *chosen[first:end]]))

    def _matching(self, table: int, cookie: int, mask: int) -> list[bytes]:
        return [
            rule
            for key, (its_cookie, rule) in self.rules.items()
            if its_cookie & mask == cookie & mask and table in (key[0], _ALL_TABLES)
        ]

    def _send(self, kind: int, xid: int, body: bytes = b"") -> None:
        self._socket.sendall(_HEADER.pack(_VERSION, kind, _HEADER.size + len(body), xid) + body)
