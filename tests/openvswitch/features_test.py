"""Mirrors, QoS, bonds, snooping and flow export, as ovs-vsctl sets them up."""

import contextlib
import re
import socket
import struct
import time

import frames
import lab
from collector import Collector
from lab import Chassis, wait_until

ALL_PROTOCOLS = 3
MARK = b"\xf1mark\xf1"


class Wire:
    """A host's eth0, for frames that its stack neither sends nor answers."""

    def __init__(self, host):
        self.host = host
        self.socket = host.scope.enter_context(host.socket(socket.SOCK_RAW, socket.AF_PACKET))
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self.socket.bind(("eth0", ALL_PROTOCOLS))

    def send(self, word, count=1, **fields):
        frame = frames.ip(payload=MARK + word.encode(), **fields)
        for _ in range(count):
            self.socket.send(frame)
        return len(frame)

    def take(self, seconds=0.2):
        """The words that have come, once none has for that long."""
        words = []
        self.socket.settimeout(seconds)
        with contextlib.suppress(TimeoutError):
            while True:
                words += [word.decode() for word in self.socket.recv(2000).split(MARK)[1:]]
        return words

    def take_until(self, last, count=1):
        """The words until that one has come so often."""
        words = []
        self.socket.settimeout(lab.PATIENCE)
        while words.count(last) < count:
            words += [word.decode() for word in self.socket.recv(2000).split(MARK)[1:]]
        return words


class FeatureCase(lab.Case):
    def setUp(self):
        super().setUp()
        self.chassis = Chassis(self.scope)
        self.vsctl = self.chassis.vsctl
        self.chassis.add_bridge("br0")

    def add_wire(self, name, port="", settings=""):
        return Wire(self.chassis.add_host(name, "br0", settings=settings, port=port))

    def unsupported(self, record):
        return self.vsctl(f"--if-exists get {record} status:unsupported")


class Mirrors(FeatureCase):
    def add_mirror(self, settings, ports="h1 h2 out"):
        names = " ".join(f"-- --id=@{name} get Port {name}" for name in ports.split())
        self.vsctl(
            f"{names} -- --id=@m create Mirror name=m {settings} -- set Bridge br0 mirrors=@m"
        )

    def test_a_mirror_copies_each_direction_counts_and_outlasts_a_restart(self):
        a, b, out = self.add_wire("h1"), self.add_wire("h2"), self.add_wire("out")
        for host in a.host, b.host:
            host.run("sysctl -q net.ipv6.conf.eth0.disable_ipv6=1")
        self.add_mirror("select_src_port=@h1 output_port=@out", "h1 out")
        self.assertEqual(self.unsupported("Bridge br0"), "")
        b.send("to a")
        a.take_until("to a")
        length = a.send("from a", 9) * 9 + a.send("end")
        words = out.take_until("end")
        words += out.take_until("from a", 9 - words.count("from a")) + out.take()
        self.assertCountEqual(words, 9 * ["from a"] + ["end"])
        self.vsctl(f"wait-until Mirror m statistics:tx_packets=10 statistics:tx_bytes={length}")

        listed = self.chassis.flowtier("--bridge br0 mirror list").split()[0]
        self.chassis.appctl("exit")
        self.chassis.switch.wait()
        self.chassis.start_switch()
        self.assertIn(listed, self.chassis.flowtier("--bridge br0 mirror list"))
        self.vsctl("--id=@h1 get Port h1 -- set Mirror m select_src_port=[] select_dst_port=@h1")
        self.vsctl("set-fail-mode br0 secure")
        self.chassis.ofctl("add-flows br0 -", "in_port=h1,actions=h2\nin_port=h2,actions=h1")
        a.send("from a again")
        b.take_until("from a again")
        b.send("to a")
        self.assertEqual(out.take_until("to a"), ["to a"])

        self.vsctl("clear Bridge br0 mirrors")
        b.send("alone")
        a.take_until("alone")
        self.assertEqual(out.take(), [])

    def test_a_mirror_takes_one_vlan_to_another(self):
        a, b = self.add_wire("h1", "tag=5"), self.add_wire("h2", "tag=6")
        out = self.add_wire("out", "tag=99")
        self.add_mirror("select_all=true select_vlan=5 output_vlan=99", "")
        b.send("six")
        a.send("five")
        self.assertEqual(out.take_until("five") + out.take(), ["five"])

    def test_a_mirror_keeps_its_output_port_when_its_source_goes(self):
        a, b, out = self.add_wire("h1"), self.add_wire("h2"), self.add_wire("out")
        self.add_wire("vm")
        self.add_mirror("select_src_port=@vm output_port=@out", "vm out")
        self.vsctl("del-port vm")
        a.send("flood")
        b.take_until("flood")
        self.assertEqual(out.take(), [])

    def test_what_a_mirror_cannot_do_is_in_the_status_of_its_bridge(self):
        self.add_wire("out")
        self.add_mirror("select_all=true output_port=@out snaplen=100", "out")
        self.assertEqual(self.unsupported("Bridge br0"), '"mirror m:snaplen"')
        self.vsctl("clear Mirror m snaplen -- del-port out")
        self.assertIn("mirror m (a mirror needs either an output", self.unsupported("Bridge br0"))
        self.assertNotIn("out", self.chassis.flowtier("--bridge br0 mirror list"))


class Rates(FeatureCase):
    def assert_policed(self, settings, burst, rate, **fields):
        """Both are in frames."""
        a, b = self.add_wire("h1", settings=settings), self.add_wire("h2")
        self.assertEqual(self.unsupported("Interface h1"), "")
        a.send("first", **fields)
        b.take_until("first")
        start = time.monotonic()
        a.send("burst", 2000, **fields)
        passed = len(b.take_until("burst", int(burst / 2)) + b.take())
        self.assertLess(passed, burst + 1 + rate * (time.monotonic() - start))

    def test_policing_by_bits(self):
        bits = 8 * len(frames.ip(payload=MARK + b"burst"))
        self.assert_policed("ingress_policing_rate=8 ingress_policing_burst=40", 4e4 / bits, 20)
        self.vsctl("set Interface h1 ingress_policing_rate=0")
        self.assertNotIn("policing", self.chassis.flowtier("--bridge br0 port list --json"))

    def test_policing_by_packets(self):
        a = self.add_wire(
            "h1", settings="ingress_policing_kpkts_rate=1 ingress_policing_kpkts_burst=1"
        )
        self.add_wire("h2")
        start = time.monotonic()
        a.send("burst", 50_000)

        def passed():
            return int(re.search(r"tx pkts=(\d+)", self.chassis.ofctl("dump-ports br0 h2"))[1])

        wait_until(lambda: passed() > 100, "the burst")
        self.assertLess(passed(), 1100 + 1000 * (time.monotonic() - start))

    def test_bursts_have_the_defaults_of_open_vswitch(self):
        self.add_wire("h1", settings="ingress_policing_rate=100 ingress_policing_kpkts_rate=2")
        listed = self.chassis.flowtier("--bridge br0 port list --json")
        self.assertRegex(listed, r'(?i)"burst_?kilobits": ?8000\b')
        self.assertRegex(listed, r'(?i)"burst_?packets": ?16000\b')

    def test_a_queue_delays_its_own_packets_only(self):
        a, b = self.add_wire("h1"), self.add_wire("h2")
        self.vsctl(
            "set Port h2 qos=@qos -- --id=@qos create QoS type=linux-htb queues:1=@slow "
            "other_config:max-rate=100000000 -- --id=@slow create Queue other_config:priority=99 "
            "other_config:min-rate=20000 other_config:max-rate=79001 other_config:burst=16000"
        )
        self.assertEqual(self.unsupported("Interface h2"), "")
        classes = self.chassis.run("tc class show dev h2")
        self.assertRegex(classes, r"class htb 1:2 .*prio 7 rate 20Kbit ceil 80Kbit")
        self.assertIn("root rate 100Mbit", classes)
        self.chassis.ofctl("add-flow br0 udp,tp_dst=1,actions=set_queue:1,output:h2")
        start = time.monotonic()
        length = a.send("slow", 200, dport=1) * 200
        a.send("fast")
        words = b.take_until("slow", 200)
        self.assertGreater(time.monotonic() - start, 0.8 * (length - 2000) * 8 / 80_000)
        self.assertIn("fast", words)

        self.vsctl(f"set Queue {self.vsctl('get QoS h2 queues:1')} dscp=4")
        self.assertEqual(self.unsupported("Interface h2"), '"queue 1:dscp"')
        hfsc = '"qos (its type must be linux-htb)"'
        for kind, remark in ("linux-hfsc", hfsc), ("linux-noop", ""):
            self.vsctl(f"set QoS h2 type={kind}")
            self.assertEqual(self.unsupported("Interface h2"), remark)
            self.assertNotIn("htb", self.chassis.run("tc qdisc show dev h2"))


class Snooping(FeatureCase):
    def test_a_group_goes_to_its_members_and_to_routers(self):
        sender, member, other = self.add_wire("h1"), self.add_wire("h2"), self.add_wire("h3")
        router = self.add_wire("h4", "other_config:mcast-snooping-flood=true")

        def assert_reaches(word, *hearers):
            sender.send(word, dst="239.1.1.1", mac="01:00:5e:01:01:01")
            for wire in hearers:
                wire.take_until(word)
            for wire in member, other, router:
                self.assertNotIn(word, wire.take(0.05))

        self.vsctl("set Bridge br0 mcast_snooping_enable=true")
        assert_reaches("unknown", member, other, router)
        self.vsctl("set Bridge br0 other_config:mcast-snooping-disable-flood-unregistered=true")
        assert_reaches("strict", router)
        member.host.ip("address add 10.0.0.2/24 dev eth0")
        with member.host.socket(socket.SOCK_DGRAM) as listener:
            request = socket.inet_aton("239.1.1.1") + socket.inet_aton("10.0.0.2")
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)

            def has_joined():
                sender.send("probe", dst="239.1.1.1", mac="01:00:5e:01:01:01")
                return "probe" in member.take(0.05)

            wait_until(has_joined, "the group to reach its member")
            assert_reaches("joined", member, router)
        self.vsctl("set Bridge br0 mcast_snooping_enable=false")
        assert_reaches("off", member, other, router)


class Exports(FeatureCase):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.add_wire("h1"), self.add_wire("h2")

    def start_collector(self, program, port):
        self.collector = Collector(self.chassis, program, port)

    def collected(self, dport):
        return self.collector.totals("%pkt", "%sa", f"dst port {dport}")

    def assert_collects(self, dport, count):
        self.a.send("hello", count, src="10.9.9.9", dport=dport)
        wait_until(lambda: self.collected(dport) == {"10.9.9.9": count}, "the flow's record")

    def test_sflow(self):
        self.start_collector("sfcapd", 6343)
        self.vsctl("--id=@s create sFlow targets=127.0.0.1 -- set Bridge br0 sflow=@s")
        self.assertIn("sampling=400", self.chassis.flowtier("--bridge br0 export list"))
        self.vsctl("set sFlow br0 sampling=1 header=128 polling=10")
        self.assertEqual(self.unsupported("Bridge br0"), "")
        self.assert_collects(7, 20)
        self.vsctl("clear Bridge br0 sflow")
        self.assertNotIn("sflow", self.chassis.flowtier("--bridge br0 export list"))

    def test_sflow_names_its_agent_and_does_without_a_wrong_target(self):
        with self.chassis.socket(socket.SOCK_DGRAM) as collector:
            collector.bind(("127.0.0.1", 6343))
            self.vsctl(
                "--id=@s create sFlow targets=127.0.0.1,nowhere agent=br0 sampling=1 "
                "-- set Bridge br0 sflow=@s"
            )
            self.chassis.ip("address add 192.0.2.7/24 dev br0")
            wait_until(lambda: "agent=" in self.chassis.flowtier("--bridge br0 export list"))

            def header():
                self.a.send("hello")
                return struct.unpack("!II4s", collector.recv(2000)[:12])

            wait_until(lambda: header() == (5, 1, socket.inet_aton("192.0.2.7")), "its address")
        self.assertIn("sflow:targets (the collector 'nowhere'", self.unsupported("Bridge br0"))

    def test_ipfix(self):
        self.start_collector("nfcapd", 4739)
        self.vsctl("--id=@i create IPFIX targets=127.0.0.1 sampling=1 -- set Bridge br0 ipfix=@i")
        self.assertEqual(self.unsupported("Bridge br0"), "")
        self.assert_collects(7, 20)
        self.vsctl("set IPFIX br0 cache_max_flows=9")
        self.assertEqual(self.unsupported("Bridge br0"), '"ipfix:cache_max_flows"')

    def test_a_collector_set_gets_what_rules_sample(self):
        self.start_collector("nfcapd", 2055)
        self.vsctl(
            "--id=@br get Bridge br0 -- --id=@i create IPFIX targets='\"127.0.0.1:2055\"' "
            "-- create Flow_Sample_Collector_Set id=5 bridge=@br ipfix=@i"
        )
        self.chassis.ofctl(
            "add-flow br0 udp,tp_dst=7,actions=sample(probability=65535,collector_set_id=5),normal"
        )
        self.a.send("unsampled", 20, dport=8)
        self.assert_collects(7, 20)
        self.assertEqual(self.collected(8), {})


class RefusedBonds(FeatureCase):
    def test_each_member_says_why(self):
        for settings, words in (
            ("bond_mode=balance-slb", "balance-slb is not supported without lacp=active"),
            ("bond_mode=balance-tcp lacp=off", "balance-tcp is not supported without"),
            ("-- set Interface m2 type=internal", "must be of type system"),
        ):
            self.vsctl("--if-exists del-port bond0")
            self.vsctl(f"add-bond br0 bond0 m1 m2 {settings}")
            for member in "m1", "m2":
                self.assertEqual(self.vsctl(f"get Interface {member} ofport"), "-1")
                self.assertIn(words, self.vsctl(f"get Interface {member} error"))


class Bonds(FeatureCase):
    """For a guest, whose kernel is sure to have the bonding driver."""

    def setUp(self):
        super().setUp()
        self.host = self.chassis.add_host("h1", "br0", "10.0.0.1/24")
        self.peer = lab.Host(self.scope, "peer")

    def add_link(self, number):
        self.chassis.join(f"m{number}", self.peer, f"p{number}")
        self.peer.ip(
            f"link set p{number} down", f"link set p{number} master far", f"link set p{number} up"
        )

    def active(self):
        return [
            member
            for member in ("m1", "m2")
            if self.vsctl(f"--if-exists get Interface {member} status:bond_active") == '"true"'
        ]

    def test_active_backup_takes_a_late_member_fails_over_and_gives_members_back(self):
        self.peer.ip("link add far up type bridge", "address add 10.0.0.2/24 dev far")
        self.add_link(1)
        self.vsctl("add-bond br0 bond0 m1 m2 -- set Interface m1 ofport_request=7")
        self.vsctl("wait-until Interface m1 ofport=7 link_state=up")
        self.assertIn("No such device", self.vsctl("get Interface m2 error"))
        self.host.await_ping("10.0.0.2")
        self.add_link(2)
        self.vsctl("wait-until Interface m2 ofport=7 link_state=up error=[]")
        self.assertIn("7(bond0)", self.chassis.ofctl("show br0"))
        self.assertEqual(self.active(), ["m1"])

        self.peer.ip("link set p1 down")
        self.vsctl("wait-until Interface m1 link_state=down")
        wait_until(lambda: self.active() == ["m2"], "the backup to take over")
        self.host.await_ping("10.0.0.2")
        self.vsctl("wait-until Port bond0 'statistics:rx_packets>0'")

        self.vsctl("del-bond-iface m1")
        self.assertIn("7(m2)", self.chassis.ofctl("show br0"))
        self.assertNotIn("bond0", self.chassis.run("ip link"))
        self.chassis.ip("link set m2 up")
        self.host.await_ping("10.0.0.2")

    def test_lacp_agrees_with_a_linux_bond(self):
        self.peer.ip(
            "link add far up type bond mode 802.3ad lacp_rate fast miimon 100",
            "address add 10.0.0.2/24 dev far",
        )
        for number in 1, 2, 3:
            self.add_link(number)
        self.vsctl(
            "add-bond br0 bond0 m1 m2 m3 lacp=active bond_mode=balance-tcp "
            "other_config:lacp-time=fast"
        )
        self.assertEqual(self.unsupported("Interface m1"), "")
        self.assertRegex(self.chassis.run("ip -d link show bond0"), "802.3ad .*lacp_rate fast")
        wait_until(lambda: "ad_num_ports 3" in self.peer.run("ip -d link show far"), "LACP")
        wait_until(lambda: self.active() == ["m1", "m2"], "both members to be in use")
        self.host.await_ping("10.0.0.2")

        self.peer.ip("link set p3 nomaster")
        self.vsctl("del-bond-iface m3 -- add-port br0 m3")
        self.assertEqual(self.vsctl("get Interface m3 error"), "[]")
        self.assertNotIn("master", self.chassis.run("ip link show m3"))
        self.host.await_ping("10.0.0.2")


if __name__ == "__main__":
    lab.main()
