"""Queues, policing, bonds, snooping, and ports whose devices come and go."""

import socket
import struct

from node import Node, lab, transfer

MEGABYTE = 1_000_000


class Ports(lab.Case):
    def setUp(self):
        super().setUp()
        self.node = Node(self.scope)

    def test_a_port_waits_for_its_device_or_goes_with_it(self):
        node = self.node
        self.assert_fails("no such device", node.cli, "port add p1")
        self.assert_fails("no such device", node.cli, "port add p1 --if-absent delete")
        self.assertIn("waits for its device", node.cli("port add p1 --if-absent wait"))
        state = node.cli("state export")
        node.cli("teardown")
        node.cli("state import -", state)
        node.restart()
        first, _ = node.plug(1), node.plug(2)
        node.cli("port add p2 --if-absent delete")
        node.cli("rule add actions=normal")
        first.await_ping("10.0.0.2")
        node.ip("link del p1", "link del p2")
        lab.wait_until(lambda: node.port_names() == ["p1"], "p2 to go")

    def test_queues_hold_back_their_own_traffic_and_go_with_the_port(self):
        node = self.node
        first, second = node.add_hosts(2)
        node.cli("port set p2 --max-rate 1gbit --queue 1,max=16mbit --queue 2,min=1mbit")
        node.cli("rule add 'tcp,tp_dst=5001 actions=set_queue:1,normal'")
        node.restart()
        self.assertGreater(transfer(first, second, "10.0.0.2", MEGABYTE), 0.4)
        transfer(first, second, "10.0.0.2", 2 * MEGABYTE, port=5002)

        def sent(handle):
            return int(
                node.run(f"tc -s class show dev p2 classid {handle}").split("Sent ")[1].split()[0]
            )

        self.assertEqual([sent(each) // MEGABYTE for each in ("1:1", "1:2", "1:3")], [2, 1, 0])

        def only_tc_bpf_carries_a_transfer():
            user, tc_bpf = node.packets_in("user"), node.packets_in("tc-bpf")
            transfer(first, second, "10.0.0.2", 10_000)
            return node.packets_in("user") == user and node.packets_in("tc-bpf") > tc_bpf

        lab.wait_until(only_tc_bpf_carries_a_transfer, "the queue's flow to be placed")
        node.cli("port set p2 --queue none")
        self.assertEqual(node.run("tc class show dev p2").count("htb"), 2)
        node.run("tc qdisc del dev p2 root")
        lab.wait_until(lambda: "htb" in node.run("tc qdisc show dev p2"), "the qdisc to be back")
        node.cli("port del p2")
        self.assertNotIn("htb", node.run("tc qdisc show dev p2"))

    def test_policing_slows_tcp(self):
        first, second = self.node.add_hosts(2)
        self.node.cli("port set p1 --police 16mbit --police-burst 800kbit")
        self.assertGreater(transfer(first, second, "10.0.0.2", MEGABYTE), 0.35)
        self.assertGreater(int(self.node.status_of("p1")["receive_drops"]), 0)
        self.assertIn("police:   16mbit, burst 800kbit", self.node.cli("port show p1"))
        self.node.cli("port set p1 --police none")
        self.assertNotIn("police", self.node.cli("port show p1"))

    def test_bad_settings_are_refused(self):
        self.node.add_hosts(1)
        for arguments, words in [
            ("set p1 --police 10", "10mbit"),
            ("set p1 --police-burst 1mbit", "a burst without a rate"),
            ("set p1 --queue 1,min=2mbit,max=1mbit", "above the maximum"),
            ("set p1 --queue 1 --queue 1", "given twice"),
            ("set p1 --members a", "another type"),
            ("add t --type vxlan --remote 192.0.2.9 --max-rate 1mbit", "has no queues"),
            ("add b --members p1", "also a port"),
            ("add b --members nothing", "member nothing: there is no such device"),
        ]:
            with self.subTest(arguments):
                self.assert_fails(words, self.node.cli, f"port {arguments}")

    def test_snooping_follows_hosts_sockets_across_a_restart(self):
        node = self.node
        first, second, _ = node.add_hosts(3)
        node.cli("bridge add default --may-exist --multicast-snooping strict")
        for family, group, level, option in [
            (socket.AF_INET, "239.1.2.3", socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP),
            (socket.AF_INET6, "ff0e::123", socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP),
        ]:
            for host in first, second:
                host.ip("route replace 224.0.0.0/4 dev eth0")
            with second.socket(socket.SOCK_DGRAM, family) as member:
                member.bind(("", 5000))
                member.setsockopt(
                    level, option, socket.inet_pton(family, group) + struct.pack("i", 0)
                )
                lab.wait_until(lambda group=group: group in node.cli("mdb list"), "the join")
                node.restart()
                with first.socket(socket.SOCK_DGRAM, family) as sender:
                    sender.sendto(b"news", (group, 5000))
                self.assertEqual(member.recv(10), b"news")
                packet = f"dl_dst=01:00:00:00:00:01,{'ipv6,ipv6' if ':' in group else 'ip,nw'}_dst"
                flow = node.json(f"explain in_port=p1,{packet}={group}")["flow"]
                self.assertEqual(
                    [each["output"]["port"]["number"] for each in flow["actions"]], [2]
                )
            lab.wait_until(lambda group=group: group not in node.cli("mdb list"), "the leave")


class Bonds(lab.Case):
    def setUp(self):
        super().setUp()
        self.node = Node(self.scope)
        (self.host,) = self.node.add_hosts(1)
        self.far = lab.Host(self.scope, "far")
        for name in "m1", "m2":
            self.node.join(name, self.far, name)

    def await_active(self, names):
        def active():
            return [
                each["name"] for each in self.node.status_of("bond0")["members"] if each["active"]
            ]

        lab.wait_until(lambda: active() == names, f"{names} to be active")
        self.host.await_ping("10.0.0.9")

    def add_far_end(self, kind):
        self.far.ip("link set m1 down", "link set m2 down", f"link add up0 up type {kind}")
        self.far.ip(
            "link set m1 master up0", "link set m2 master up0", "link set m1 up", "link set m2 up"
        )
        self.far.ip("address add 10.0.0.9/24 dev up0")

    def test_active_backup_fails_over_and_leaves_nothing(self):
        self.add_far_end("bridge")
        self.node.cli("port add bond0 --members m1,m2")
        self.await_active(["m1"])
        self.node.restart()
        self.far.ip("link set m1 down")
        self.await_active(["m2"])
        lab.wait_until(lambda: self.host.pings("10.0.0.9") and self.node.packets_in("tc-bpf") > 0)
        self.node.cli("port set bond0 --members m2")
        self.assertNotIn("master", self.node.run("ip link show dev m1"))
        self.node.cli("port del bond0")
        self.assertNotIn("bond0", self.node.run("ip link"))

    def test_a_port_becomes_a_member_and_a_failed_write_leaves_it_up(self):
        node = self.node
        self.add_far_end("bridge")
        node.ip("link set m1 down", "link add br0 type bridge", "link set m2 master br0")
        node.cli("apply -", "bridges: {default: {ports: {m1: }}}")
        bond = "bridges: {default: {ports: {bond0: {members: [m1, m2]}}}}"
        self.assert_fails("member m2", node.cli, "apply --force -", bond)
        node.ip("link set m2 nomaster")
        self.host.await_ping("10.0.0.9")
        node.cli("apply -", bond)
        self.await_active(["m1"])
        self.assert_fails("take it out", node.cli, "apply -", "bridges: {default: {ports: {m1: }}}")
        node.cli("--owner host port set bond0 --members m2 --mtu 1400")
        self.assertIn("mtu 1400", node.run("ip link show bond0"))
        self.assertIn("LOWER_UP", node.run("ip link show m1"))

    def test_lacp_uses_both_members(self):
        self.add_far_end("bond mode 802.3ad miimon 100 lacp_rate fast")
        self.node.cli("port add bond0 --members m1,m2")
        self.node.cli("port set bond0 --bond-mode lacp-fast")
        self.await_active(["m1", "m2"])
        self.assertIn("ad_num_ports 2", self.node.run("ip -d link show bond0"))
        transfer(self.host, self.far, "10.0.0.9", 200_000)
        self.far.ip("link set m2 down")
        self.await_active(["m1"])


lab.main()
