"""The installed client, against the daemon at $FLOWTIER_SERVER and $FLOWTIER_TCP_SERVER.

It runs in the daemon's own network namespace.
"""

import os
import subprocess
import time
import unittest

import grpc

from flowtier import Error, Switch, goto_table, match, output, set_field, v1
from flowtier.v1.switch_pb2_grpc import SwitchStub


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
