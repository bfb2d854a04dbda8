"""The installed client, against the daemon at $FLOWTIER_SERVER and $FLOWTIER_TCP_SERVER.

It runs in the daemon's own network namespace.
"""

import contextlib
import os
import subprocess
import time
import unittest

import grpc

from flowtier import CtState, Error, Switch, goto_table, match, output, set_field, v1
from flowtier.v1.switch_pb2_grpc import SwitchStub

# UDP from 10.0.0.1:1000 to 10.0.0.100:2000, without a checksum.
DATAGRAM = bytes.fromhex(
    "020000000002 020000000001 0800"
    "4500 002e 0000 0000 4011 665b 0a000001 0a000064"
    "03e8 07d0 001a 0000"
) + bytes(18)


def controller(**options):
    return v1.Action(controller=v1.Action.Controller(**options))


def ct(**options):
    return v1.Action(ct=v1.Action.Ct(**options))


class ClientTest(unittest.TestCase):
    def setUp(self):
        self.switch = self.enterContext(Switch("test", os.environ["FLOWTIER_SERVER"]))
        self.switch.stub.Teardown(v1.TeardownRequest())

    def test_rules_mean_what_they_say(self):
        to_prefix = match(eth_type=0x86DD, ipv6_dst="fd00::/16", eth_src="02:00:00:00:00:0A")
        self.switch.upsert(
            v1.Port(name="a", internal=v1.Port.Internal()),
            v1.Port(name="b", internal=v1.Port.Internal()),
            v1.Rule(match=match(in_port="a"), actions=[set_field("reg0", 7), goto_table(1)]),
            v1.Rule(table=1, match=to_prefix, actions=[output("b")]),
            v1.Rule(table=1, priority=1, match=match(reg0=(4, 4)), cookie=9),
        )
        self.assertEqual([state.status.number for state in self.switch.ports()], [1, 2])
        for address, cookie in (("fd00::5", 0), ("fd01::5", 9)):
            packet = match(in_port=1, eth_type=0x86DD, ipv6_dst=address, eth_src=0x02000000000A)
            reply = self.switch.explain(packet)
            self.assertEqual(reply.tables[1].rule.rule.cookie, cookie)
            self.assertEqual(list(reply.flow.actions), [] if cookie else [output(2)])

    def test_lists_rule_texts_names_and_numbers_as_text_mean_the_same(self):
        plain = match(eth_type=0x800, ip_proto=6, ipv4_dst="10.0.0.0/8", tcp_dst=80, reg0=(4, 12))
        spelt = match(
            dl_type="0x800", nw_proto="6", nw_dst="10.0.0.0/8", tcp_dst="80", reg0="4/0xc"
        )
        self.assertEqual(spelt, plain)
        rules = [v1.Rule(match=spelt), v1.Rule(priority=1)]
        self.assertEqual(self.switch.upsert(rules, v1.Rule(priority=2)).added, 3)
        self.assertEqual(self.switch.delete(iter(rules)).removed, 2)
        with self.assertRaisesRegex(TypeError, "5 is not an entity"):
            self.switch.upsert(rules, 5)
        self.assertEqual(self.switch.status().rules, 1)

    def test_rule_text_is_a_rule(self):
        self.switch.upsert(v1.Port(name="a", internal=v1.Port.Internal()))
        self.assertEqual(self.switch.upsert("in_port=a actions=drop", ["arp actions=a"]).added, 2)
        self.assertEqual(self.switch.upsert(v1.Rule(match=match(in_port=1))).added, 0)
        with self.assertRaisesRegex(Error, "2: .*unknown field 'tp_dts'"):
            self.switch.upsert("udp actions=drop\ntp_dts=80 actions=drop")
        self.assertEqual(self.switch.delete("arp actions=drop").removed, 1)
        self.assertEqual(self.switch.status().rules, 1)

    def test_large_reconcile_is_one_write_and_spares_other_owners(self):
        def rules(numbers):
            return (v1.Rule(match=match(eth_type=0x800, ipv4_src=number)) for number in numbers)

        with Switch("other", os.environ["FLOWTIER_SERVER"]) as other:
            other.upsert(v1.Rule(priority=0))
        first = self.switch.reconcile(rules(range(2500)), [v1.ENTITY_KIND_RULE])
        reply = self.switch.reconcile(rules(range(100, 3000)), [v1.ENTITY_KIND_RULE])
        self.assertEqual((reply.added, reply.removed, reply.unchanged), (500, 100, 2400))
        self.assertEqual(reply.revision, first.revision + 1)
        self.assertEqual(len(list(self.switch.rules())), 2900)
        self.assertEqual(self.switch.status().rules, 2901)

    def test_errors_name_the_update_and_change_nothing(self):
        with self.assertRaisesRegex(Error, "tcp_dst") as caught:
            self.switch.upsert(v1.Rule(), v1.Rule(match=match(tcp_dst=80)))
        error = caught.exception
        self.assertEqual(error.code, grpc.StatusCode.INVALID_ARGUMENT)
        self.assertEqual((error.reason, error.index), ("INVALID", 1))
        for fields, words in (
            ({"ipv4_source": 1}, "FIELD_IPV4_SOURCE"),
            ({"ipv4_src": "10.0.0.1/24"}, "host bits"),
            ({"ipv6_src": "10.0.0.1"}, "ipv6_src cannot be"),
            ({"eth_dst": "10.0.0.1"}, "eth_dst cannot be '10.0.0.1': it takes a MAC"),
            ({"eth_dst": "10.0.0.0/8"}, "it takes a MAC"),
            ({"arp_tpa": "02:00:00:00:00:01"}, "it takes an IPv4"),
            ({"ipv4_src": ("10.0.0.0", "ffff::")}, "it takes an IPv4"),
            ({"nd_target": "10.0.0.1"}, "it takes an IPv6"),
            ({"ct_ipv6_dst": "10.0.0.1"}, "it takes an IPv6"),
            ({"nw_dst": "10"}, "it takes an IPv4"),
            ({"tcp_dst": "0.0.0.80"}, "it takes a number"),
        ):
            with self.assertRaisesRegex(ValueError, words):
                self.switch.reconcile(
                    (v1.Rule(match=match(**each)) for each in ({}, fields)), [v1.ENTITY_KIND_RULE]
                )
        with self.assertRaisesRegex(Error, "vlan_vid=4101"):
            self.switch.upsert(v1.Rule(match=match(vlan_vid=5)))
        self.assertEqual(self.switch.status().rules, 0)
        with Switch("test", "unix:/nonexistent") as absent, self.assertRaises(Error) as caught:
            absent.status()
        self.assertEqual(caught.exception.code, grpc.StatusCode.UNAVAILABLE)

    def test_watch_resumes_where_it_left_off(self):
        self.switch.upsert(v1.Rule(cookie=1))
        token = next(reply.resume_token for reply in self.switch.watch() if reply.resume_token)
        self.switch.delete(v1.Rule())
        events = (event for reply in self.switch.watch(token) for event in reply.events)
        event = next(event for event in events if event.type != v1.Event.TYPE_SYNCED)
        self.assertEqual((event.type, event.rule.rule.cookie), (v1.Event.TYPE_DELETED, 1))

    def send(self):
        self.switch.stub.SendPacket(v1.SendPacketRequest(frame=DATAGRAM, actions=[goto_table(0)]))

    def test_a_paused_packet_goes_on_with_its_fields_and_the_clients_changes(self):
        pause = [set_field("reg0", 7), controller(pause=True, max_length=14), goto_table(2)]
        kept = match(eth_type=0x800, reg0=7, ct_nw_dst="10.0.0.100")
        self.switch.upsert(
            v1.Rule(match=match(eth_type=0x800), actions=[ct(table=1)]),
            v1.Rule(table=1, actions=pause),
            v1.Rule(table=2, match=kept, actions=[controller(userdata=b"resumed")]),
            v1.Rule(table=2, priority=0, actions=[controller(userdata=b"fields lost")]),
        )
        packets = self.enterContext(contextlib.closing(self.switch.packets()))
        self.send()
        paused = next(packets)
        self.assertEqual((paused.paused, paused.frame), (True, DATAGRAM))
        self.assertEqual(list(paused.continuation[0].actions), [goto_table(2)])

        paused.frame = DATAGRAM[:-1] + b"!"
        self.switch.resume(paused)
        resumed = next(packets)
        self.assertEqual((resumed.userdata, resumed.frame), (b"resumed", paused.frame))
        with self.assertRaisesRegex(ValueError, "not paused"):
            self.switch.resume(resumed)

    def test_explain_takes_the_states_that_ct_is_to_give(self):
        established = match(ct_state=(CtState.EST, CtState.EST))
        self.switch.upsert(
            v1.Port(name="a", internal=v1.Port.Internal()),
            v1.Rule(match=match(eth_type=0x800), actions=[ct(table=1)]),
            v1.Rule(table=1, match=established, cookie=1),
            v1.Rule(table=1, priority=0, cookie=2),
        )
        packet = match(in_port="a", eth_type=0x800, ip_proto=17)
        for ct_next, cookie in (([], 2), ([CtState.EST | CtState.RPL], 1)):
            reply = self.switch.explain(packet, ct_next=ct_next)
            self.assertEqual(reply.tables[1].rule.rule.cookie, cookie)
            self.assertEqual(reply.earlier_flows[0].next_recirc_id, reply.flow.recirc_id)
        with self.assertRaisesRegex(Error, "both new and est"):
            self.switch.explain(packet, ct_next=[CtState.NEW | CtState.EST])

    def test_connections_are_selected_by_their_replies(self):
        def replies_from(address):
            return v1.ConnectionSelector(reply=match(eth_type=0x800, ipv4_src=address))

        nat = v1.Action.Nat(side=v1.Action.Nat.SIDE_DESTINATION, first_address=bytes([10, 0, 0, 2]))
        actions = [ct(commit=True, zone=7, nat=nat), controller()]
        self.switch.upsert(v1.Rule(match=match(eth_type=0x800), actions=actions))
        packets = self.enterContext(contextlib.closing(self.switch.packets()))
        self.send()
        next(packets)
        [connection] = self.switch.connections(replies_from("10.0.0.2"))
        self.assertEqual(connection.original_counters.packets, 1)
        self.assertEqual(self.switch.flush_connections(replies_from("10.0.0.100")), 0)
        self.assertEqual(self.switch.flush_connections(replies_from("10.0.0.2")), 1)


class KeepaliveTest(unittest.TestCase):
    def setUp(self):
        self.address = os.environ["FLOWTIER_TCP_SERVER"]

    def connections(self):
        """How many the daemon has."""
        port = self.address.rpartition(":")[2]
        command = ["ss", "-Htn", "state", "established", "sport", port]
        return len(subprocess.check_output(command).splitlines())

    def test_a_client_may_ping_often(self):
        options = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
        with grpc.insecure_channel(self.address, options) as channel:
            with self.assertRaises(grpc.RpcError) as caught:
                list(SwitchStub(channel).Watch(v1.WatchRequest(), timeout=2))
        self.assertEqual(caught.exception.code(), grpc.StatusCode.DEADLINE_EXCEEDED)

    def test_every_end_gives_up_on_a_silent_peer_within_a_minute(self):
        command = [os.environ["FLOWTIER"], "--server", self.address, "watch"]
        cli = self.enterContext(subprocess.Popen(command, stderr=subprocess.PIPE))
        self.addCleanup(cli.kill)
        watch = self.enterContext(Switch("test", self.address)).watch()
        next(reply for reply in watch if reply.resume_token)
        self.assertIn(b"watching", cli.stderr.readline())
        self.assertEqual(self.connections(), 2)

        subprocess.check_call(["ip", "link", "set", "lo", "down"])
        self.addCleanup(subprocess.check_call, ["ip", "link", "set", "lo", "up"])
        deadline = time.monotonic() + 60
        with self.assertRaises(Error) as caught:
            list(watch)
        self.assertEqual(caught.exception.code, grpc.StatusCode.UNAVAILABLE)
        self.assertEqual(cli.wait(deadline - time.monotonic()), 1)
        while self.connections() > 0 and time.monotonic() < deadline:
            time.sleep(0.1)
        self.assertLess(time.monotonic(), deadline)


if __name__ == "__main__":
    unittest.main()
