"""The controller's end of an OpenFlow 1.4 connection, message by message."""

import socket
import struct

from lab import PATIENCE

VERSION = 5
(
    HELLO,
    ERROR,
    ECHO_REQUEST,
    ECHO_REPLY,
    FEATURES_REQUEST,
    FEATURES_REPLY,
    SET_CONFIG,
    PACKET_IN,
    FLOW_REMOVED,
    PORT_STATUS,
    FLOW_MOD,
    BARRIER_REQUEST,
    BARRIER_REPLY,
    ROLE_REQUEST,
    ROLE_REPLY,
    ROLE_STATUS,
) = (0, 1, 2, 3, 5, 6, 9, 10, 11, 12, 14, 20, 21, 24, 25, 30)
PRIMARY, SECONDARY = 2, 3


def message(kind, body=b"", xid=0):
    return struct.pack("!BBHI", VERSION, kind, 8 + len(body), xid) + body


def flow_mod(priority, group=None, metadata=None):
    """Adds a rule that matches everything or that metadata, and goes to the group or drops."""
    body = struct.pack("!16xBB4xHIII4x", 0, 0, priority, *[0xFFFFFFFF] * 3)
    if metadata is None:
        body += struct.pack("!HH4x", 1, 4)
    else:
        body += struct.pack("!HHHBBQ", 1, 16, 0x8000, 4, 8, metadata)
    return body + (struct.pack("!HH4xHHI", 4, 16, 22, 8, group) if group else b"")


class Peer:
    def __init__(self, scope, connection):
        self.connection = scope.enter_context(connection)
        self.connection.settimeout(PATIENCE)
        self.input = scope.enter_context(connection.makefile("rb"))
        self.send(HELLO)
        self.await_message(HELLO)

    @classmethod
    def of_bridge(cls, chassis, bridge="br0"):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(f"{chassis.directory}/{bridge}.mgmt")
        return cls(chassis.scope, connection)

    def send(self, kind, body=b"", xid=0):
        self.connection.sendall(message(kind, body, xid))

    def receive(self):
        """Returns the kind, transaction id and body; or None at the end of the connection."""
        header = self.input.read(8)
        if not header:
            return None
        _, kind, length, xid = struct.unpack("!BBHI", header)
        return kind, xid, self.input.read(length - 8)

    def await_message(self, wanted):
        while (received := self.receive())[0] != wanted:
            if received[0] == ECHO_REQUEST:
                self.send(ECHO_REPLY, received[2], received[1])
        return received[2]

    def errors(self):
        """The transaction id, type and code of each, up to a barrier."""
        self.send(BARRIER_REQUEST)
        return [
            (xid, *struct.unpack_from("!HH", body))
            for kind, xid, body in iter(self.receive, (BARRIER_REPLY, 0, b""))
            if kind == ERROR
        ]

    def take_role(self, role, generation):
        self.send(ROLE_REQUEST, struct.pack("!I4xQ", role, generation))

    def close(self):
        self.connection.shutdown(socket.SHUT_RDWR)
