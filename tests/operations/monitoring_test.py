"""Flow export to stock collectors, top talkers, and a mirror into a tunnel."""

import socket
import threading

from node import Node, collector, lab, send_datagrams, transfer


class Monitoring(lab.Case):
    def setUp(self):
        super().setUp()
        self.node = Node(self.scope)
        self.first, self.second = self.node.add_hosts(2)
        self.first.await_ping("fd00::2")

    def export(self, program, settings):
        self.collector = collector.Collector(self.node, program, 9995)
        self.node.cli(f"export add export=1,collector=127.0.0.1:9995,interval=1,{settings}")

    def collected(self, count="%pkt"):
        return self.collector.totals(count, "%sa %sp %da %dp %in %out", "proto udp")

    def assert_collects(self, packets):
        lab.wait_until(lambda: self.collected().total() >= sum(packets.values()), "the records")
        self.assertEqual(self.collected(), packets)

    def key(self, source="10.0.0.1", destination="10.0.0.2", output=None):
        ingress, egress = (self.node.status_of(port)["ifindex"] for port in ("p1", "p2"))
        return f"{source} 4000 {destination} 9 {ingress} {egress if output is None else output}"

    def send_both(self):
        send_datagrams(self.first, "10.0.0.2", 50, size=1000)
        send_datagrams(self.first, "fd00::2", 20)

    def test_ipfix_reports_each_flow(self):
        self.export("nfcapd", "ipfix,sampling=1")
        self.send_both()
        ipv4, ipv6 = self.key(), self.key("fd00::1", "fd00::2")
        self.assert_collects({ipv4: 50, ipv6: 20})
        self.assertEqual(self.collected("%byt"), {ipv4: 50 * 1028, ipv6: 20 * 148})

    def test_sflow_reports_each_sample(self):
        self.export("sfcapd", "sflow,sampling=1")
        self.send_both()
        self.assert_collects({self.key(): 50, self.key("fd00::1", "fd00::2"): 20})

    def assert_scales_by_the_rate(self, program, protocol):
        self.export(program, f"{protocol},sampling=100")
        send_datagrams(self.first, "10.0.0.2", 10000)
        key = self.key()
        lab.wait_until(lambda: self.collected()[key] > 4000, "the records")  # Each is 6 sigma off.
        self.assertLess(self.collected()[key], 17000)

    def test_an_ipfix_collector_scales_by_the_rate(self):
        self.assert_scales_by_the_rate("nfcapd", "ipfix")

    def test_an_sflow_collector_scales_by_the_rate(self):
        self.assert_scales_by_the_rate("sfcapd", "sflow")

    def test_a_rule_samples_its_own_packets(self):
        self.node.cli("rule add 'udp actions=sample(probability=65535,collector_set_id=1),normal'")
        self.export("nfcapd", "ipfix")
        self.send_both()
        self.assert_collects({self.key(output=0): 50})

    def test_a_mirror_into_a_tunnel_over_its_own_bridge_does_not_copy_its_copies(self):
        node = self.node
        node.cli("port add under --type internal")
        node.ip("link set under up", "address add 10.0.0.9/24 dev under")
        node.await_ping("10.0.0.2")
        self.second.ip("link add tun up type vxlan id 7 dstport 4789")
        node.cli("port add span --type vxlan --remote 10.0.0.2 --key 7")
        with self.second.inside():
            copies = self.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 8))
            copies.bind(("tun", 0x0800))
        copies.settimeout(lab.PATIENCE)
        node.cli("mirror add mirror=1,all,output=span")
        for _ in range(3):
            self.assertTrue(self.first.pings("10.0.0.2", "-s 100", lab.PATIENCE))
            self.assertEqual([len(copies.recv(2000)), len(copies.recv(2000))], [142, 142])

    def test_talkers_counts_the_packets_in_large_buffers(self):
        size = 20 << 20
        answers = []
        asking = threading.Thread(
            target=lambda: answers.append(self.node.json("talkers --duration 3 --sampling 10"))
        )
        asking.start()
        while asking.is_alive():
            transfer(self.first, self.second, "10.0.0.2", size)
            asking.join(0.2)
        top = {each["address"]: each for each in answers[0]["talkers"][:2]}
        self.assertEqual(set(top), {"10.0.0.1", "10.0.0.2"})
        sent = top["10.0.0.1"]["sent"]
        self.assertEqual(sent, top["10.0.0.2"]["received"])
        self.assertGreater(int(sent["bytes"]), size / 2)
        self.assertAlmostEqual(int(sent["bytes"]) / int(sent["packets"]), 1400, delta=120)

    def test_a_mirror_into_a_tunnel_neither_slows_nor_loses_full_frames(self):
        probe = lab.Host(self.scope, "probe")
        self.node.join("under", probe, "eth0")
        self.node.ip("address add 192.0.2.1/24 dev under")
        probe.ip(
            "address add 192.0.2.2/24 dev eth0", "link add tun up type vxlan id 7 dstport 4789"
        )
        self.node.await_ping("192.0.2.2")
        self.node.cli("port add span --type vxlan --remote 192.0.2.2 --key 7")
        self.node.cli("mirror add mirror=1,port=p2,output=span")
        with probe.inside():
            copies = self.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 8))
            copies.bind(("tun", 0x0800))
        copies.settimeout(lab.PATIENCE)

        def stays_in_the_kernel():
            before = self.node.packets_in("user")
            self.assertTrue(self.first.pings("10.0.0.2", "-M do -s 1472", lab.PATIENCE))
            self.assertEqual([len(copies.recv(2000)), len(copies.recv(2000))], [1514, 1514])
            return self.node.packets_in("user") == before

        lab.wait_until(stays_in_the_kernel)


lab.main()
