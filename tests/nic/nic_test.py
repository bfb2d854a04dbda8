#!/usr/bin/env python3
"""Checks the simulated NIC with tc and real frames, so that other tests can rely on it."""

import json
import pathlib
import subprocess
import time

import bench
from bench import Refused, knob, run, set_knob, wait_until
from frames import (FIRST_FRAGMENT, ICMP, ICMPV6, LATER_FRAGMENT, SYN, TCP, UDP, ethernet, ip, ip6,
                    tunnelled)

REDIRECT = "action mirred egress redirect dev nic2"
Q, AD = 0x8100, 0x88A8


def sysfs(device, name):
    return pathlib.Path("/sys/class/net", device, name).read_text().strip()


class Matching(bench.NicTest):
    def check(self, protocol, match, hits, misses):
        with self.subTest(match):
            self.add(f"{match} {REDIRECT}", protocol)
            arrivals = [self.send(frame) for frame in hits + misses]
            self.clear()
            self.assertEqual(arrivals, [[("nic2far", frame)] for frame in hits] +
                             [[("nic1", frame)] for frame in misses])

    def test_fields_match_under_masks(self):
        self.check("all", "dst_mac 02:00:00:00:00:00/ff:00:00:00:00:01 src_mac 02:00:00:00:00:01",
                   [ip(), ethernet(0x88B6, bytes(46))], [ip(mac="02:00:00:00:00:03")])
        self.check("ip", "src_ip 10.0.0.1 dst_ip 10.0.0.0/24 ip_tos 0/0xfc ip_ttl 64",
                   [ip(), ip(TCP, dst="10.0.0.9", tos=1)],
                   [ip(dst="10.0.1.2"), ip(src="10.0.0.3"), ip(tos=4), ip(ttl=63), ip6()])
        self.check("ipv6", "src_ip fd00::1 dst_ip fd00::/64 ip_tos 0x2c ip_proto udp dst_port 80",
                   [ip6(tos=0x2C)], [ip6(), ip6(tos=0x2C, dst="fd01::2"), ip6(tos=0x2C, dport=81)])
        self.check("ip", "ip_proto tcp src_port 1000 tcp_flags 0/0x2",
                   [ip(TCP)], [ip(TCP, flags=SYN), ip(TCP, sport=1), ip(UDP)])
        self.check("ip", "ip_proto icmp type 8 code 0", [ip(ICMP)], [ip(ICMP, icmp_type=0)])

    def test_a_tag_that_is_not_mentioned_must_be_absent(self):
        one, two = ip(tags=[(AD, 0x2005)]), ip(tags=[(AD, 0x2005), (Q, 7)])
        three = ip(tags=[(AD, 0x2005), (Q, 7), (Q, 8)])
        self.check("all", "", [ip()], [one, two])
        self.check("802.1ad", "vlan_id 5 vlan_prio 1", [one],
                   [ip(), two, ip(tags=[(Q, 0x2005)]), ip(tags=[(AD, 5)])])
        self.check("802.1ad", "vlan_ethtype 802.1q cvlan_id 7", [two], [one, three])

    def test_fragments_show_no_ports(self):
        first, later = ip(fragment=FIRST_FRAGMENT), ip(fragment=LATER_FRAGMENT)
        self.check("ip", "ip_proto udp dst_port 80", [ip()], [first, later])
        self.check("ip", "ip_flags frag/nofirstfrag", [later], [ip(), first])

    def test_doubtful_frames_go_to_the_host(self):
        self.check("all", "", [ip() + b"padding"],
                   [ip()[:-1], ip6()[:-1], ip(TCP, body=bytes(20)), ip(UDP, body=b"short"),
                    ip(TCP, fragment=FIRST_FRAGMENT), ip6(0, body=bytes([59]) + bytes(7))])

    def test_the_lowest_priority_number_wins(self):
        self.add(REDIRECT, where="pref 5")
        self.add("ip_proto tcp action drop", where="pref 2")
        self.add("action drop", where="pref 9")
        self.assertEqual(self.send(ip(TCP)), [])
        self.assertEqual(self.send(ip()), [("nic2far", ip())])
        self.assertEqual(self.send(ip(), "nic2far"), [("nic2", ip())])

    def test_the_basic_profile_takes_a_zero_address_for_any(self):
        self.check("ip", "dst_ip 0.0.0.0/5", [ip(dst="1.2.3.4")], [ip()])
        set_knob("basic", 1)
        self.check("ip", "dst_ip 0.0.0.0/5", [ip()], [])


class Editing(bench.NicTest):
    def check(self, protocol, rule, *pairs):
        with self.subTest(rule):
            self.add(f"{rule} pipe {REDIRECT}", protocol)
            arrivals = [self.send(before) for before, _ in pairs]
            self.clear()
            self.assertEqual(arrivals, [[("nic2far", after)] for _, after in pairs])

    def test_checksums_follow_rewrites(self):
        new = {"src": "192.0.2.1", "ttl": 9, "tos": 0x20, "mac": "02:11:22:33:44:55"}
        later = {"fragment": LATER_FRAGMENT, "body": b"not a UDP header"}
        self.check("ip", "action pedit ex munge ip src set 192.0.2.1 munge ip ttl set 9 munge ip "
                   "tos set 0x20 munge eth dst set 02:11:22:33:44:55 pipe action csum ip tcp udp",
                   *[(ip(**same), ip(**same, **new)) for same in (
                       {"proto": TCP}, {"proto": UDP}, {"proto": ICMP}, {"check": 0},
                       {"fragment": FIRST_FRAGMENT}, later)])
        self.check("ipv6", "action pedit ex munge ip6 dst set fd77::7 munge ip6 hoplimit set 9",
                   *[(ip6(proto), ip6(proto, dst="fd77::7", ttl=9))
                     for proto in (TCP, UDP, ICMPV6)])
        self.check("ip", "action pedit ex munge tcp dport set 443", (ip(TCP), ip(TCP, dport=443)))

    def test_a_udp_checksum_that_comes_to_zero_is_sent_as_ones(self):
        port = int.from_bytes(ip(sport=0)[40:42], "big")
        self.check("ip", f"action pedit ex munge udp sport set {port}",
                   (ip(), ip(sport=port, check=0xFFFF)),
                   (ip(fragment=LATER_FRAGMENT), ip(fragment=LATER_FRAGMENT)))

    def test_each_output_sees_the_edits_before_it(self):
        self.add("action mirred egress mirror dev nic1 action vlan pop "
                 "action mirred egress mirror dev nic3 action vlan push id 6 "
                 "action vlan push id 7 priority 3 protocol 802.1ad "
                 f"action pedit ex munge ip ttl set 1 pipe {REDIRECT}", "802.1q")
        self.assertEqual(self.send(ip(tags=[(Q, 5)])), [
            ("nic1far", ip(tags=[(Q, 5)])), ("nic3far", ip()),
            ("nic2far", ip(ttl=1, tags=[(AD, 0x6007), (Q, 6)]))])


class Driver(bench.NicTest):
    def assert_refused(self, reason, rule, **options):
        with self.assertRaisesRegex(Refused, f"flowtier_simnic: .*{reason}"):
            self.add(rule, **options)

    def packets_and_bytes(self):
        counters = self.only_filter()["actions"][0]["stats"]
        return counters["packets"], counters["bytes"]

    def test_refusals_give_their_reason(self):
        self.assert_refused("ARP", "arp_op request action drop", protocol="arp")
        self.assert_refused("number of tags", "num_of_vlans 1 action drop", protocol="all")
        self.assert_refused("chain 0", "action drop", where="chain 1")
        self.assert_refused("not a port", "action mirred egress redirect dev nic2far")
        self.assert_refused("follow a pedit", f"action csum ip pipe {REDIRECT}")
        self.assert_refused("rewritten", f"action pedit ex munge ip protocol set 6 pipe {REDIRECT}")
        self.assert_refused("last action", "action vlan pop")
        self.assert_refused("unsupported action", "action pass")
        set_knob("basic", 1)
        self.assert_refused("TCP flags", "ip_proto tcp tcp_flags 0x2 action drop")
        self.assert_refused("Only drop", f"action vlan pop {REDIRECT}")
        self.assertEqual((knob("insert_attempts"), knob("rules_held")), (10, 0))

    def test_limits_of_one_rule_are_refused_as_real_drivers_do(self):
        set_knob("match_words", 8)
        self.assert_refused("too wide", "dst_ip fd00::1 action drop", protocol="ipv6")
        set_knob("rewrites", 1)
        ttl = "action pedit ex munge ip ttl set 1"
        self.assert_refused("many rewrites", f"{ttl} munge ip src set 10.1.1.1 pipe {REDIRECT}")
        self.add(f"dst_ip 10.0.0.1 {ttl} pipe {REDIRECT}")
        set_knob("ice", 1)
        self.assert_refused("Fragment flags", "ip_flags nofrag action drop")

    def test_the_table_fills_and_empties(self):
        set_knob("rules", 1)
        self.add("ip_proto tcp action drop")
        self.assert_refused("full", "ip_proto udp action drop")
        set_knob("rules", 2)
        self.add("ip_proto udp action drop")
        self.assertEqual(knob("rules_held"), 2)
        set_knob("unlocked", 0)
        run("tc qdisc del dev nic1 clsact")
        self.assertEqual(knob("rules_held"), 0)

    def test_counters_lag_or_are_missing_on_request(self):
        frame = ip(tags=[(Q, 5)])
        self.add("action drop", "802.1q")
        self.send(frame)
        self.assertTrue(self.only_filter()["in_hw"])
        self.assertEqual(self.only_filter()["actions"][0]["used_hw_stats"], ["delayed"])
        self.assertEqual(self.packets_and_bytes(), (1, len(frame)))
        for name, value in ("counter_lag_ms", 1000000), ("basic", 1):
            before = self.packets_and_bytes()
            set_knob(name, value)
            self.send(frame)
            self.assertEqual(self.packets_and_bytes(), before)
            set_knob(name, 0)
            self.assertEqual(self.packets_and_bytes(), (before[0] + 1, before[1] + len(frame)))
        self.assertEqual(knob("frames_handled"), 3)

    def test_inserts_and_deletes_take_their_time(self):
        for name, call in ("insert", lambda: self.add("action drop")), ("delete", self.clear):
            set_knob(f"{name}_delay_ms", 700)
            start = time.monotonic()
            call()
            self.assertGreater(time.monotonic() - start, 0.7)


class Tunnels(bench.NicTest):
    """The uplink, nic4, has the first address of each pair, and its neighbour the second."""

    ENDS = ("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2")
    PORTS = ("vxlan", 4789), ("geneve", 6081)
    OWN_MAC = "02:00:00:00:00:01"

    def setUp(self):
        super().setUp()
        pathlib.Path("/proc/sys/net/ipv6/conf/nic4/addr_gen_mode").write_text("1")
        pathlib.Path("/proc/sys/net/ipv6/conf/nic4/disable_ipv6").write_text("0")
        run("ip -batch -", f"""link set nic4 address {self.OWN_MAC}
            address add 192.0.2.1/24 dev nic4
            address add 2001:db8::1/64 dev nic4 nodad
            neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev nic4
            neighbour add 2001:db8::2 lladdr 02:00:00:00:00:02 dev nic4
            link add vxlan up type vxlan external dstport 4789
            link add geneve up type geneve external
            """.strip())
        self.addCleanup(run, "ip -batch -", "link delete vxlan\nlink delete geneve\n")
        run("tc -batch -", "qdisc add dev vxlan clsact\nqdisc add dev geneve clsact\n")

    def send(self, frame, device="nic1far"):
        """Leaves out the uplink's multicast reports."""
        return [each for each in super().send(frame, device) if each[1][:2] != b"\x33\x33"]

    def add_to(self, device, rule):
        """Returns whether the rule is in the NIC."""
        run(f"tc filter add dev {device} ingress pref 1 protocol ip flower {rule}")
        filters = json.loads(run(f"tc -j filter show dev {device} ingress"))
        return filters[-1]["options"].get("in_hw", False)

    def test_frames_are_encapsulated_for_the_next_hop(self):
        for (kind, port), (own, peer) in zip(self.PORTS, self.ENDS, strict=True):
            self.add(f"action tunnel_key set id 7 src_ip {own} dst_ip {peer} dst_port {port} ttl 9 "
                     f"tos 2 action mirred egress mirror dev {kind} {REDIRECT}")
            for mac in "02:00:00:00:00:02", "02:00:00:00:00:03":
                run(f"ip neighbour replace {peer} lladdr {mac} dev nic4")
                arrivals = self.send(ip())
                sport = int.from_bytes(arrivals[0][1][-len(ip()) - 16:][:2], "big")
                outer = tunnelled(ip(), kind, src=own, dst=peer, mac=mac, ttl=9, tos=2, sport=sport)
                self.assertEqual(arrivals, [("nic4far", outer), ("nic2far", ip())])
            run(f"ip neighbour delete {peer} dev nic4")
            self.assertEqual(self.send(ip()), [("nic1", ip())])
            self.clear()
        with self.assertRaisesRegex(Refused, "not by the uplink"):
            self.add("action tunnel_key set id 7 src_ip 127.0.0.1 dst_ip 127.0.0.2 dst_port 4789 "
                     "action mirred egress redirect dev vxlan")

    def test_frames_are_decapsulated_by_a_tunnel_devices_rules(self):
        for (kind, port), (own, peer) in zip(self.PORTS, reversed(self.ENDS), strict=True):
            match = f"enc_key_id 7 enc_src_ip {peer} enc_dst_ip {own}"
            unset = f"action tunnel_key unset {REDIRECT}"
            with self.assertRaises(Refused):
                self.add_to(kind, f"skip_sw {match} enc_dst_port {port} {unset}")
            for refused in match, f"{match} enc_dst_port {port} ip_tos 1/3":
                self.assertFalse(self.add_to(kind, f"{refused} {unset}"))
                run(f"tc filter del dev {kind} ingress")
            self.assertTrue(self.add_to(kind, f"{match} enc_dst_port {port} {unset}"))
            ends = {"kind": kind, "src": peer, "dst": own, "mac": self.OWN_MAC}
            for inner, outer_tos, after in (ip(), 0, ip()), (ip(tos=2), 3, ip(tos=3)):
                self.assertEqual(self.send(tunnelled(inner, tos=outer_tos, **ends), "nic4far"),
                                 [("nic2far", after)])
            for missed in tunnelled(ip(), key=8, **ends), tunnelled(ip(), check=1, **ends):
                self.assertIn(("nic4", missed), self.send(missed, "nic4far"))
        self.assertEqual((knob("frames_handled"), knob("rules_held")), (4, 2))
        run("tc qdisc del dev vxlan clsact")
        self.assertEqual(knob("rules_held"), 1)


class Devices(bench.NicTest):
    def test_ports_look_like_representors(self):
        first, second = (json.loads(run(f"ip -d -j link show nic{n}"))[0] for n in (1, 2))
        self.assertNotIn("linkinfo", first)
        self.assertEqual(first["phys_switch_id"], second["phys_switch_id"])
        self.assertEqual(second["phys_port_name"], "pf0vf1")
        run("ethtool -K nic1 hw-tc-offload off")
        self.assertRaises(Refused, self.add, "action drop")
        run("ip link set nic1far down")
        self.assertEqual(sysfs("nic1", "carrier"), "0")

    def test_foreign_unicast_needs_promiscuous_mode(self):
        run("ip link set nic1 promisc off address 02:00:00:00:00:77")
        self.assertEqual(self.send(ip()), [])
        for frame in ip(mac="02:00:00:00:00:77"), ip(mac="01:00:5e:00:00:01"):
            self.assertEqual(self.send(frame), [("nic1", frame)])

    def test_oversize_frames_are_dropped(self):
        run("ip link set nic2 mtu 1000")
        self.add(REDIRECT)
        fits = ip(253, body=bytes(980))
        self.assertEqual(self.send(fits), [("nic2far", fits)])
        self.assertEqual(self.send(fits + b"x"), [])
        self.assertEqual(self.send(fits + b"x", "nic2far"), [])

    def test_devices_return_when_their_namespace_dies(self):
        self.add("action drop")
        with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read _"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            holder.stdout.readline()
            for device in "nic1", "nic1far":
                run(f"ip link set {device} netns {holder.pid}")
            self.assertEqual(knob("rules_held"), 0)
        wait_until(lambda: len(list(pathlib.Path("/sys/class/net").glob("nic1*"))) == 2)


if __name__ == "__main__":
    bench.main()
