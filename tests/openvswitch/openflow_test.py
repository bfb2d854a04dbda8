"""OpenFlow, as ovs-ofctl and a controller see it."""

import contextlib
import json
import pathlib
import random
import re
import shutil
import socket
import sqlite3
import ssl
import stat
import struct
import tempfile

import frames
import lab
import peer
import random_rules
from lab import Chassis, wait_until
from peer import Peer


def without_times(text):
    return re.sub(r" ?(duration|idle_age|hard_age)=[\d.]+s?,| \(xid=\w+\)", "", text)


class OpenFlowCase(lab.Case):
    def setUp(self):
        super().setUp()
        self.chassis = Chassis(self.scope)
        self.chassis.add_bridge("br0", "fail_mode=secure")
        self.ofctl = self.chassis.ofctl

    def add_hosts(self):
        return [
            self.chassis.add_host(
                f"h{n}", "br0", f"10.0.0.{n}/24", f"02:00:00:00:00:0{n}", f"ofport_request={n}"
            )
            for n in (1, 2)
        ]

    def rules(self):
        return sorted(self.ofctl("--no-stats dump-flows br0").split("\n "))

    def monitor(self, arguments):
        """Returns a function that waits until the monitor has printed some text."""
        name = f"monitor{next(lab.SERIAL)}"
        self.chassis.start(f"ovs-ofctl --unixctl={name}.ctl {arguments}", name)
        wait_until(
            lambda: (
                self.chassis.attempt(
                    f"ovs-appctl -t {self.chassis.directory}/{name}.ctl ofctl/barrier"
                ).returncode
                == 0
            )
        )

        def awaits(text):
            with contextlib.suppress(AssertionError):
                wait_until(lambda: re.search(text, self.chassis.log(name)))
            self.assertRegex(self.chassis.log(name), text)

        return awaits

    def send(self, actions, frame=None, version=15):
        self.ofctl(
            f"-O OpenFlow{version} packet-out br0 "
            f"'in_port=controller packet={(frame or frames.ip()).hex()} actions={actions}'"
        )


class Dumps(OpenFlowCase):
    maxDiff = None

    def test_seeded_rules_come_back_as_from_open_vswitch(self):
        stock = Chassis(self.scope, "stock", lab.STOCK)
        stock.add_bridge("br0", "fail_mode=secure")
        versions = 10, 13, 14, 15
        for version in versions:
            rules = "\n".join(random_rules.rules(random.Random(version), version, 400))
            dumps = []
            for chassis in stock, self.chassis:
                for command in "del-flows", "del-groups", "del-meters", "del-tlv-map":
                    chassis.ofctl(f"-O OpenFlow15 {command} br0")
                chassis.ofctl("add-tlv-map br0 {class=0x102,type=0x80,len=4}->tun_metadata0")
                for meter in random_rules.METERS:
                    chassis.ofctl(f"-O OpenFlow13 add-meter br0 {meter}")
                chassis.ofctl(
                    f"-O OpenFlow{version} add-groups br0 -",
                    "\n".join(random_rules.groups(version)),
                )
                chassis.ofctl(f"-O OpenFlow{version} add-flows br0 -", rules)
                commands = [
                    f"-O OpenFlow{each} dump-{what} br0"
                    for each in versions
                    for what in ("flows", "groups", "aggregate", "meters")
                    if (each, what) != (10, "meters")
                ]
                # Open vSwitch garbles write_metadata in 1.0, and table 0 has none.
                commands[0] += " table=0"
                dumps.append(
                    {
                        command: {
                            line
                            for line in without_times(chassis.ofctl(command)).splitlines()
                            if "flags=[more]" not in line
                        }
                        for command in commands
                    }
                )
            self.assertGreater(len(dumps[0]["-O OpenFlow15 dump-flows br0"]), 400)
            for command, lines in dumps[0].items():
                with self.subTest(written=version, read=command):
                    self.assertEqual(dumps[1][command], lines)

    def test_the_bridge_describes_itself_in_each_version(self):
        self.chassis.vsctl(
            "set Bridge br0 other_config:datapath-id=00000000000000ab other_config:dp-desc=rack7 "
            "flow_tables:3=@t -- --id=@t create Flow_Table name=acl"
        )
        h1, _ = self.add_hosts()
        self.ofctl("add-flow br0 table=acl,actions=drop")
        self.ofctl("add-flow br0 actions=normal")
        h1.await_ping("10.0.0.2")
        for version in 10, 13, 14, 15:

            def ofctl(command, version=version):
                return self.ofctl(f"-O OpenFlow{version} {command}")

            self.assertRegex(ofctl("show br0"), r"(?s)dpid:0+ab\n.* 1\(h1\): addr.* LOCAL\(br0\)")
            self.assertIn("DP Description: rack7", ofctl("dump-desc br0"))
            self.assertRegex(
                ofctl("dump-ports br0 1"), r"rx pkts=[1-9]\d*, bytes=[1-9]\d*, drop=0, errs=0"
            )
            self.assertRegex(ofctl("dump-tables br0"), r"active=1")
            self.assertIn("table=acl", ofctl("--names dump-flows br0"))
            self.assertIn("select", ofctl("dump-group-features br0"))


class Mods(OpenFlowCase):
    def test_a_modified_rule_keeps_its_counts_until_they_are_reset(self):
        self.ofctl("-O OpenFlow13 add-flow br0 cookie=7,udp,actions=drop")
        self.send("resubmit(,0)")
        self.ofctl("-O OpenFlow13 mod-flows br0 ip,actions=output:9")
        self.send("resubmit(,0)")
        self.assertRegex(
            self.ofctl("dump-flows br0"), "cookie=0x7.*n_packets=2.*udp actions=output:9"
        )
        self.ofctl("-O OpenFlow13 mod-flows br0 reset_counts,ip,actions=output:8")
        self.assertIn("n_packets=0", self.ofctl("dump-flows br0"))

    def test_deletes_select_by_match_cookie_port_and_group(self):
        self.ofctl("add-group br0 group_id=1,type=all")
        self.ofctl(
            "add-flows br0 -",
            "cookie=1,arp,actions=drop\ntcp,actions=output:2\nudp,actions=group:1\n"
            "priority=5,ip,actions=drop\nicmp,actions=drop\nipv6,actions=drop",
        )
        for selector in "cookie=1/-1", "out_port=2", "--strict priority=5,ip", "icmp":
            self.ofctl(f"del-flows br0 {selector}")
        self.assertEqual(self.rules(), ["ipv6 actions=drop", "udp actions=group:1"])
        self.ofctl("del-groups br0")
        self.assertEqual(self.rules(), ["ipv6 actions=drop"])

    def test_a_rule_for_the_controller_does_without_its_meter(self):
        self.ofctl("-O OpenFlow15 add-flow br0 actions=controller(meter_id=1)")
        self.ofctl(f"-O OpenFlow15 add-meter br0 {random_rules.METERS[0]}")
        self.ofctl("-O OpenFlow15 del-meters br0")
        self.assertEqual(self.rules(), ["actions=controller(meter_id=1)"])

    def test_mods_count_also_if_their_sender_has_gone(self):
        with socket.socket(socket.AF_UNIX) as hasty:
            hasty.connect(f"{self.chassis.directory}/br0.mgmt")
            hasty.sendall(peer.message(peer.HELLO) + peer.message(peer.FLOW_MOD, peer.flow_mod(7)))
            hasty.shutdown(socket.SHUT_WR)
            wait_until(lambda: self.rules() == ["priority=7 actions=drop"])

    def test_buckets_are_inserted_and_removed(self):
        self.ofctl("-O OpenFlow15 add-group br0 group_id=1,type=all,bucket=bucket_id:1,output:1")
        self.ofctl(
            "-O OpenFlow15 insert-buckets br0 group_id=1,command_bucket_id=first,"
            "bucket=bucket_id:2,output:2"
        )
        self.ofctl(
            "-O OpenFlow15 insert-buckets br0 group_id=1,command_bucket_id=last,"
            "bucket=bucket_id:3,output:3"
        )
        self.ofctl("-O OpenFlow15 remove-buckets br0 group_id=1,command_bucket_id=1")
        self.assertRegex(
            self.ofctl("-O OpenFlow15 dump-groups br0"),
            "all,bucket=bucket_id:2,actions=output:2,bucket=bucket_id:3,actions=output:3$",
        )

    def test_what_is_refused_gets_its_error_and_its_name_in_the_log(self):
        self.ofctl("add-flow br0 priority=1,ip,actions=drop")
        for command, error, words in (
            ("add-flow br0 mpls,mpls_label=1,actions=drop", "OFPBMC_BAD_FIELD", "MPLS"),
            ("add-flow br0 actions=push_mpls:0x8847", "OFPBAC_BAD_TYPE", "push_mpls"),
            ("add-flow br0 dl_type=0x894f,nsh_spi=1,actions=drop", "OFPBMC_BAD_FIELD", "NSH"),
            (
                "add-flow br0 actions=sample(probability=1,sampling_port=1)",
                "OFPBAC_BAD_VENDOR_TYPE",
                "sample",
            ),
            ("add-flow br0 actions=group:9", "OFPBAC_BAD_OUT_GROUP", "no group 9"),
            ("add-flow br0 actions=meter:9", "OFPMMFC_INVALID_METER", "no meter 9"),
            ("add-flow br0 tun_metadata0=1,actions=drop", "NXFMFC_INVALID_TLV_FIELD", "not mapped"),
            (
                "add-flow br0 check_overlap,priority=1,tcp,actions=drop",
                "OFPFMFC_OVERLAP",
                "overlaps",
            ),
            (
                "add-tlv-map br0 {class=1,type=1,len=8}->tun_metadata0",
                "NXTTMFC_BAD_OPT_LEN",
                "4 bytes",
            ),
            ("mod-group br0 group_id=9,type=all", "OFPGMFC_UNKNOWN_GROUP", "no group 9"),
            ("set-frags br0 drop", "OFPSCFC_BAD_FLAGS", "fragments"),
            ("mod-port br0 br0 no-forward", "OFPPMFC_BAD_CONFIG", "port mods"),
        ):
            with self.subTest(command):
                self.assert_fails(error, self.ofctl, f"-O OpenFlow15 {command}")
                self.assertIn(words, self.chassis.log("ovs-vswitchd.log").splitlines()[-1])
        self.assertEqual(self.rules(), ["priority=1,ip actions=drop"])

    def test_a_bundle_is_whole_or_absent(self):
        for version in 13, 14, 15:
            self.assert_fails(
                "OFPBFC_MSG_FAILED",
                self.ofctl,
                f"-O OpenFlow{version} --bundle add-flows br0 -",
                "arp,actions=drop\nip,actions=group:9",
            )
            self.assertEqual(self.rules(), [""])
        self.ofctl(
            "-O OpenFlow13 bundle br0 -",
            "group add group_id=9,type=all\nflow add ip,actions=group:9",
        )
        self.assertEqual(self.rules(), ["ip actions=group:9"])

    def test_mods_that_come_together_fail_one_by_one(self):
        controller = Peer.of_bridge(self.chassis)
        controller.connection.sendall(
            b"".join(
                peer.message(peer.FLOW_MOD, peer.flow_mod(n, group=9 if n % 1000 == 0 else None), n)
                for n in range(1, 3001)
            )
        )
        self.assertEqual(controller.errors(), [(1000, 2, 9), (2000, 2, 9), (3000, 2, 9)])
        self.assertIn("flow_count=2997", self.ofctl("dump-aggregate br0"))

    def test_a_long_run_of_mods_keeps_its_order_and_soon_outlasts_a_kill(self):
        def mod(n):
            return peer.flow_mod(1, 9 if n % 30_000 == 0 else 1 + n // 50_000, metadata=n % 50_000)

        def revision_on_disk():
            with tempfile.TemporaryDirectory() as copy:
                for file in pathlib.Path(self.chassis.directory).glob("*/state.db*"):
                    shutil.copy(file, copy)
                with contextlib.closing(sqlite3.connect(f"{copy}/state.db")) as database:
                    return database.execute("SELECT revision FROM switch").fetchone()[0]

        for group in 1, 2:
            self.ofctl(f"add-group br0 group_id={group},type=all")
        controller = Peer.of_bridge(self.chassis)
        controller.connection.sendall(
            b"".join(peer.message(peer.FLOW_MOD, mod(n), n) for n in range(1, 100_000))
        )
        self.assertEqual(controller.errors(), [(n, 2, 9) for n in (30_000, 60_000, 90_000)])
        before = self.rules()
        self.assertEqual(sum(rule.endswith("group:2") for rule in before), 49_998)
        revision = int(json.loads(self.chassis.flowtier("--json status"))["revision"])
        wait_until(lambda: revision_on_disk() >= revision)
        self.chassis.switch.kill()
        self.chassis.switch.wait()
        self.chassis.start_switch()
        self.assertEqual(self.rules(), before)

    def test_an_agents_forced_write_does_not_rest_on_what_a_kill_would_undo(self):
        rules = "\n".join(f"udp,tp_dst={n},actions=drop" for n in range(3000))
        self.ofctl("--bundle add-flows br0 -", rules)
        self.chassis.flowtier("--bridge br0 rule add --force arp,actions=drop")
        self.ofctl("del-flows br0")
        self.assertEqual(
            self.chassis.flowtier("--bridge br0 rule del --force udp").strip(), "0 removed"
        )
        self.chassis.switch.kill()
        self.chassis.switch.wait()
        self.chassis.start_switch()
        self.assertNotIn("udp", self.ofctl("dump-flows br0"))

    def test_a_large_write_outlasts_an_exit_that_follows_at_once(self):
        rules = "\n".join(f"udp,tp_dst={n},actions=drop" for n in range(3000))
        self.ofctl("--bundle add-flows br0 -", rules)
        self.chassis.switch.terminate()
        self.chassis.switch.wait()
        self.chassis.start_switch()
        self.assertEqual(len(self.rules()), 3000)

    def test_rules_outlast_a_restart_and_others_rules_stay_apart(self):
        self.chassis.flowtier("--bridge br0 rule add priority=9,arp,actions=drop")
        self.ofctl("add-group br0 group_id=1,type=all")
        self.ofctl("add-flow br0 ip,actions=group:1")
        self.chassis.switch.kill()
        self.chassis.switch.wait()
        self.chassis.start_switch()
        self.assertEqual(self.rules(), ["ip actions=group:1"])
        self.ofctl("add-group br0 group_id=1,type=select")  # As a controller does for a new switch.
        self.assert_fails("GROUP_EXISTS", self.ofctl, "add-group br0 group_id=1,type=all")
        self.assert_fails("OFPFMFC_EPERM", self.ofctl, "add-flow br0 priority=9,arp,actions=flood")
        self.ofctl("del-flows br0")
        self.assertIn(
            "priority=9,arp actions=drop", self.chassis.flowtier("--bridge br0 rule list")
        )


class Notices(OpenFlowCase):
    def test_packet_ins_in_each_format(self):
        self.ofctl(
            "add-flow br0 table=1,cookie=5,actions=load:3->NXM_NX_REG2[],controller(userdata=0a.0b)"
        )
        for options, start in (
            ("-O OpenFlow10 -P standard", "OFPT_PACKET_IN.*in_port=CONTROLLER"),
            ("-O OpenFlow10 -P nxt_packet_in", "NXT_PACKET_IN .*table_id=1 cookie=0x5.*reg2=0x3"),
            ("-O OpenFlow13 -P standard", "OFPT_PACKET_IN.*table_id=1 cookie=0x5.*reg2=0x3"),
            ("-O OpenFlow15", "NXT_PACKET_IN2.*reg2=0x3.*\n userdata=0a.0b"),
        ):
            awaits = self.monitor(f"{options} monitor br0 65535")
            self.send("resubmit(,1)")
            awaits(start + ".*\nudp,.*tp_dst=80")

    def test_a_paused_packet_goes_on_with_its_stack_and_registers(self):
        h1, _ = self.add_hosts()
        self.ofctl(
            "add-flows br0 -",
            """
            in_port=2 actions=1
            in_port=1 actions=load:2->reg0[],push:reg0[],resubmit(,1),pop:reg1[],output:reg1[]
            table=1 actions=controller(pause)""",
        )
        self.assertFalse(h1.pings("10.0.0.2"))
        self.monitor("monitor br0 resume")
        h1.await_ping("10.0.0.2")

    def test_removed_rules_and_monitors(self):
        self.ofctl("add-flow br0 arp,actions=drop")
        for version in 10, 13, 14, 15:
            awaits = self.monitor(f"-O OpenFlow{version} monitor br0 65535 watch:")
            awaits("event=(ADDED|INITIAL) table=0 cookie=0 arp")
            self.ofctl("add-flow br0 send_flow_rem,hard_timeout=1,cookie=3,tcp,actions=output:1")
            awaits("event=ADDED .*tcp actions=output:1")
            self.ofctl(f"mod-flows br0 arp,actions=output:{version}")
            awaits(f"event=MODIFIED .*arp actions=output:{version}")
            awaits("FLOW_REMOVED.*tcp reason=hard.* cookie:0x3")
            awaits("event=(DELETED|REMOVED) reason=hard .*tcp")

    def test_port_status(self):
        awaits = self.monitor("-O OpenFlow15 monitor br0 65535")
        h1, _ = self.add_hosts()
        awaits(r"ADD: 1\(h1\)")
        h1.ip("link set eth0 down")
        awaits(r"MOD: 1\(h1\).*\n.*\n *state: +LINK_DOWN")
        self.chassis.vsctl("del-port h2")
        awaits(r"DEL: 2\(h2\)")


class Actions(OpenFlowCase):
    def ping_often(self, host, options=""):
        """Returns how many packets each tier has had."""
        host.await_ping("10.0.0.2", options)
        before = self.chassis.packets_by_tier()
        self.assertIn(" 0% packet loss", host.run(f"ping -q -c 100 -i 0.002 {options} 10.0.0.2"))
        return {
            tier: count - before[tier] for tier, count in self.chassis.packets_by_tier().items()
        }

    def test_longer_frames_take_their_own_way_past_a_cached_flow(self):
        h1, h2 = self.add_hosts()
        self.ofctl(
            "add-flows br0 -",
            """
            actions=check_pkt_larger(142)->NXM_NX_REG0[0],resubmit(,1)
            table=1,reg0=0 actions=normal""",
        )
        for kind, tier in ("system", "tc-bpf"), ("afxdp", "xdp"):
            for host in h1, h2:
                host.run("ethtool -K eth0 tx off gro on")
            self.chassis.vsctl(f"set Interface h1 type={kind} -- set Interface h2 type={kind}")
            self.assertGreater(self.ping_often(h1, "-s 100")[tier], 100)
            self.assertFalse(h1.pings("10.0.0.2", "-s 101"))

    def test_queues_are_classes_of_the_devices_qdisc(self):
        h1, _ = self.add_hosts()
        self.chassis.run(
            "tc -batch -",
            """qdisc add dev h2 root handle 1: htb
                                           class add dev h2 parent 1: classid 1:8 htb rate 1gbit""",
        )
        self.ofctl(
            "add-flows br0 -", "priority=1 actions=normal\nicmp,in_port=1 actions=set_queue:7,2"
        )
        self.assertGreater(self.ping_often(h1)["tc-bpf"], 100)
        self.assertRegex(self.chassis.run("tc -s class show dev h2"), r"Sent \d+ bytes 10[1-9] pkt")

    def test_bfd_moves_a_bundle_and_a_group_to_the_live_tunnel(self):
        h1, _ = self.add_hosts()
        self.chassis.vsctl("del-port h2")
        far = Chassis(self.scope, "far", lab.STOCK)
        far.add_bridge("br0")
        far.add_bridge("underlay")
        far.add_host("h2", "br0", "10.0.0.2/24")
        self.chassis.join("wire", far, "wire", offloads=False)
        far.vsctl("add-port underlay wire")
        far.ip("address add 192.0.2.2/24 dev underlay", "link set underlay up")
        self.chassis.ip("address add 192.0.2.1/24 dev wire")
        tunnel = (
            "add-port br0 t{0} -- set Interface t{0} type=vxlan options:key={0} "
            "options:remote_ip=192.0.2.{1} "
            "ofport_request={0} bfd:enable=true bfd:min_rx=300"
        )
        for key in 5, 6:
            self.chassis.vsctl(tunnel.format(key, 2))
        for actions, dead, live in (
            ("bundle(eth_src,0,active_backup,ofport,members:5,6)", 5, 6),
            ("group:1", 6, 5),
        ):
            far.vsctl(f"--if-exists del-port t{dead} -- {tunnel.format(live, 1)}")
            self.chassis.vsctl(
                f"wait-until Interface t{live} bfd_status:state=up -- "
                f"wait-until Interface t{dead} bfd_status:state=down"
            )
            self.ofctl(
                "--may-create mod-group br0 group_id=1,type=ff,bucket=watch_port:6,6,"
                "bucket=watch_port:5,5"
            )
            self.ofctl("add-flows br0 -", f"priority=1 actions=1\nin_port=1 actions={actions}")
            h1.await_ping("10.0.0.2")
        self.assertIn("Remote Session State: up", self.chassis.appctl("bfd/show t5"))


class Connections(OpenFlowCase):
    def accept(self, listener, wrap=lambda connection: connection):
        controller = Peer(self.scope, wrap(listener.accept()[0]))
        controller.send(peer.FEATURES_REQUEST)
        controller.await_message(peer.FEATURES_REPLY)
        return controller

    def listen(self, port):
        listener = self.scope.enter_context(self.chassis.socket())
        listener.bind(("127.0.0.1", port))
        listener.listen()
        return listener

    def test_roles(self):
        listeners = [self.listen(6653), self.listen(6654)]
        self.chassis.vsctl("set-controller br0 tcp:127.0.0.1 tcp:127.0.0.1:6654")
        first, second = map(self.accept, listeners)
        for generation, controller in enumerate((first, second), 5):
            controller.take_role(peer.PRIMARY, generation)
            self.assertEqual(
                controller.await_message(peer.ROLE_REPLY),
                struct.pack("!I4xQ", peer.PRIMARY, generation),
            )
        self.assertEqual(
            first.await_message(peer.ROLE_STATUS), struct.pack("!I4xQ", peer.SECONDARY, 6)
        )
        first.send(peer.FLOW_MOD, peer.flow_mod(1), 1)
        first.take_role(peer.PRIMARY, 5)
        self.assertEqual(first.errors(), [(1, 1, 10), (0, 11, 0)])
        wait_until(
            lambda: (
                self.chassis.vsctl("--bare --columns target find Controller role=master")
                == "tcp:127.0.0.1:6654"
            )
        )

    def test_a_silent_controller_is_dropped_and_the_bridge_fails_open(self):
        h1, _ = self.add_hosts()
        listener = self.listen(6653)
        self.chassis.vsctl(
            "set-controller br0 tcp:127.0.0.1 -- set Controller br0 inactivity_probe=1000 "
            "max_backoff=1000 -- set-fail-mode br0 standalone"
        )
        controller = self.accept(listener)
        self.assertFalse(h1.pings("10.0.0.2"))
        self.assertEqual(
            [kind for kind, *_ in iter(controller.receive, None)][-1], peer.ECHO_REQUEST
        )
        listener.close()
        h1.await_ping("10.0.0.2")
        self.assertEqual(self.chassis.vsctl("get Controller br0 is_connected"), "false")
        self.chassis.vsctl("set Controller br0 inactivity_probe=0 target='\"tcp:127.0.0.1:6654\"'")
        self.assertEqual(self.accept(self.listen(6654)).errors(), [])
        self.assertFalse(h1.pings("10.0.0.2"))

    def test_tls_wants_a_certificate_from_the_authority_in_both_directions(self):
        files = {}
        for name in "good", "bad":
            files[name] = f"{self.chassis.directory}/{name}.pem"
            self.chassis.run(
                f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
                f"-subj /CN={name} -keyout {files[name]} -out {files[name]}.crt"
            )
        good = f"{files['good']} {files['good']}.crt {files['good']}.crt"
        listener = self.listen(6653)
        self.chassis.vsctl(
            f"set-ssl {good} -- set-controller br0 ssl:127.0.0.1 pssl:6654:127.0.0.1"
        )

        def wrap(name):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(files[name] + ".crt", files[name])
            return lambda connection: context.wrap_socket(connection, server_side=True)

        with self.assertRaises(ssl.SSLError):
            self.accept(listener, wrap("bad"))
        self.assertEqual(self.accept(listener, wrap("good")).errors(), [])
        show = "-p {0} -c {0}.crt -C " + files["good"] + ".crt show ssl:127.0.0.1:6654"
        self.assertIn("LOCAL(br0)", self.ofctl(show.format(files["good"])))
        self.assert_fails("failed to connect", self.ofctl, show.format(files["bad"]))

    def test_a_malformed_message_harms_only_its_connection(self):
        self.assertEqual(
            stat.S_IMODE((self.chassis.directory / "br0.mgmt").stat().st_mode) & 0o077, 0
        )
        bystander, careless = Peer.of_bridge(self.chassis), Peer.of_bridge(self.chassis)
        careless.send(peer.FLOW_MOD, peer.flow_mod(1)[:20], 1)
        careless.send(99, xid=2)
        careless.send(peer.FLOW_MOD, peer.flow_mod(1) + bytes(65000), 3)
        self.assertEqual(careless.errors(), [(1, 1, 6), (2, 1, 1), (3, 3, 7)])
        careless.connection.sendall(struct.pack("!BBHI", peer.VERSION, peer.FLOW_MOD, 4, 0))
        self.assertIsNone(careless.receive())
        self.assertEqual(bystander.errors(), [])

    def test_a_controller_that_does_not_read_stalls_nobody(self):
        h1, _ = self.add_hosts()
        self.ofctl("add-flows br0 -", "priority=1 actions=normal\nudp actions=controller")
        deaf = Peer.of_bridge(self.chassis)
        deaf.send(peer.SET_CONFIG, struct.pack("!HH", 0, 0xFFFF))
        self.assertEqual(deaf.errors(), [])
        h1.await_ping("10.0.0.2")
        with h1.socket(socket.SOCK_DGRAM) as sender:

            def overflows():
                for _ in range(1000):
                    sender.sendto(bytes(1400), ("10.0.0.2", 9))
                return "controller_overflow" in self.chassis.flowtier("status")

            wait_until(overflows, "packet-ins to be dropped")
        self.ofctl("add-flow br0 tcp,actions=drop")
        h1.await_ping("10.0.0.2")


if __name__ == "__main__":
    lab.main()
