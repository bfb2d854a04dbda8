"""A blocking client, which threads may share."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Self, TypeVar

import grpc

from flowtier import v1
from flowtier.v1.switch_pb2_grpc import SwitchStub

DEFAULT_ADDRESS = "unix:/run/flowtier/flowtier.sock"

Entity = v1.Bridge | v1.Port | v1.Rule | v1.Group | v1.Meter | v1.Zone | v1.Mirror | v1.Export
_Item = Entity | str
_Reply = TypeVar("_Reply")

_NO_PORT = 0xFFFF  # The in_port of a packet that SendPacket was given without one.
_UPDATES_IN_A_MESSAGE = 1000
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # By default, a daemon that has been away for long would go unnoticed for two minutes more.
    ("grpc.max_reconnect_backoff_ms", 1000),
]
# Over TCP, nobody says that the daemon's host has died. So a call that hears nothing pings it.
_KEEPALIVE_OPTIONS = [
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


class Error(Exception):
    """A failed call. `reason` is a stable name, and `index` that of a write's update at fault."""

    def __init__(self, failure: grpc.RpcError) -> None:
        super().__init__(failure.details())
        trailers = {item.key: item.value for item in failure.trailing_metadata() or ()}
        self.code: grpc.StatusCode = failure.code()
        self.reason: str = str(trailers.get("flowtier-reason", ""))
        index = trailers.get("flowtier-index")
        self.index: int | None = None if index is None else int(index)


@contextlib.contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as failure:
        raise Error(failure) from None


def _replies(call: "grpc._CallIterator[_Reply]") -> Generator[_Reply, None, None]:
    try:
        with _errors():
            yield from call
    finally:
        call.cancel()


def _entity(message: _Item) -> v1.Entity:
    if not isinstance(message, Entity):
        raise TypeError(f"{message!r:.60} is not an entity, such as a v1.Port or v1.Rule")
    entity = v1.Entity()
    getattr(entity, message.DESCRIPTOR.name.lower()).CopyFrom(message)
    return entity


def _flattened(arguments: Iterable[_Item | Iterable[_Item]]) -> Iterator[_Item]:
    for argument in arguments:
        if isinstance(argument, Iterable) and not isinstance(argument, str):
            yield from argument
        else:
            yield argument


class Switch:
    """One daemon, as one owner sees it. `stub` has the calls that have no method here."""

    def __init__(
        self,
        owner: str,
        address: str = DEFAULT_ADDRESS,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        self.owner = owner
        options = _CHANNEL_OPTIONS + ([] if address.startswith("unix:") else _KEEPALIVE_OPTIONS)
        self.channel = (
            grpc.insecure_channel(address, options)
            if credentials is None
            else grpc.secure_channel(address, credentials, options)
        )
        self.stub = SwitchStub(self.channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.channel.close()

    def status(self) -> v1.GetStatusResponse:
        with _errors():
            return self.stub.GetStatus(v1.GetStatusRequest())

    def write(
        self, updates: Iterable[v1.Update], options: v1.WriteRequest | None = None
    ) -> v1.WriteResponse:
        """One atomic write of any size. `options` has its other fields, such as `request_id`."""
        messages = [v1.WriteRequest(owner=self.owner)]
        messages[0].MergeFrom(options or v1.WriteRequest())
        # They are all made first, since gRPC would hide an exception that making one raised.
        rest = iter(updates)
        messages[0].updates.extend(itertools.islice(rest, _UPDATES_IN_A_MESSAGE))
        while more := list(itertools.islice(rest, _UPDATES_IN_A_MESSAGE)):
            messages.append(v1.WriteRequest(updates=more))
        messages[-1].last = True
        with _errors():
            if len(messages) == 1:
                return self.stub.Write(messages[0])
            return self.stub.WriteStream(iter(messages))

    def parse(self, text: str, bridge: str = "") -> list[v1.Rule]:
        """Rule text, a rule a line. It may name the ports that the bridge has now."""
        replies = _replies(self.stub.ParseRules(v1.ParseRulesRequest(bridge=bridge, text=text)))
        return [rule for reply in replies for rule in reply.rules]

    def _entities(self, arguments: Iterable[_Item | Iterable[_Item]]) -> Iterator[v1.Entity]:
        runs = itertools.groupby(_flattened(arguments), lambda item: isinstance(item, str))
        for is_text, run in runs:
            yield from map(_entity, self.parse("\n".join(map(str, run))) if is_text else run)

    def upsert(self, *entities: _Item | Iterable[_Item]) -> v1.WriteResponse:
        """A string is rule text for the default bridge."""
        return self.write(v1.Update(upsert=entity) for entity in self._entities(entities))

    def delete(self, *entities: _Item | Iterable[_Item]) -> v1.WriteResponse:
        return self.write(v1.Update(delete=entity) for entity in self._entities(entities))

    def reconcile(
        self, entities: Iterable[_Item], kinds: Iterable[v1.EntityKind.ValueType]
    ) -> v1.WriteResponse:
        """Makes these all that the owner has of those kinds. Ports go before their rules."""
        updates = (v1.Update(upsert=entity) for entity in self._entities([entities]))
        return self.write(updates, v1.WriteRequest(reconcile=v1.Reconcile(kinds=kinds)))

    def ports(self) -> Iterator[v1.PortState]:
        """The owner's."""
        for reply in _replies(self.stub.ListPorts(v1.ListPortsRequest(owner=self.owner))):
            yield from reply.ports

    def rules(self, selector: v1.RuleSelector | None = None) -> Iterator[v1.RuleState]:
        """The owner's."""
        request = v1.ListRulesRequest(owner=self.owner, selector=selector)
        for reply in _replies(self.stub.ListRules(request)):
            yield from reply.rules

    def explain(
        self, packet: v1.Match, bridge: str = "", *, ct_next: Iterable[int] = ()
    ) -> v1.ExplainResponse:
        """`ct_next` has the `CtState` that each successive `ct` with a table is to give."""
        request = v1.ExplainRequest(bridge=bridge, match=packet, ct_next=ct_next)
        with _errors():
            return self.stub.Explain(request)

    def connections(self, selector: v1.ConnectionSelector | None = None) -> Iterator[v1.Connection]:
        """Connections have no owner, so these are everyone's."""
        request = v1.ListConnectionsRequest(selector=selector)
        for reply in _replies(self.stub.ListConnections(request)):
            yield from reply.connections

    def flush_connections(self, selector: v1.ConnectionSelector) -> int:
        """Returns how many were forgotten."""
        request = v1.FlushConnectionsRequest(selector=selector)
        with _errors():
            return self.stub.FlushConnections(request).removed

    def packets(
        self, controller_id: int = 0, bridge: str = ""
    ) -> Generator[v1.PacketIn, None, None]:
        """What `controller` actions send, from the moment that this returns."""
        request = v1.ReceivePacketsRequest(controller_id=controller_id, bridge=bridge)
        call = self.stub.ReceivePackets(request)
        call.initial_metadata()
        return _replies(call)

    def resume(self, packet_in: v1.PacketIn) -> None:
        """Lets a paused packet go on, with any changes that have been made to `packet_in`."""
        if not packet_in.paused:
            raise ValueError("the packet is not paused: its action is not controller(pause)")
        request = v1.SendPacketRequest(
            bridge=packet_in.bridge,
            frame=packet_in.frame,
            fields=packet_in.fields,
            continuation=packet_in.continuation,
        )
        if packet_in.in_port != _NO_PORT:
            request.in_port.number = packet_in.in_port
        with _errors():
            self.stub.SendPacket(request)

    def watch(
        self, resume_token: str = "", *, snapshot: bool = True
    ) -> Generator[v1.WatchResponse, None, None]:
        """The owner's entities and their changes. Waits for a daemon, and fails if it stops."""
        request = v1.WatchRequest(
            owner=self.owner, resume_token=resume_token, skip_snapshot=not snapshot
        )
        return _replies(self.stub.Watch(request, wait_for_ready=True))
