"""Seeded rules, groups and meters in ovs-ofctl's syntax, with all that both switches support."""

PROTOCOLS = {
    "": [],
    "arp": ["arp_op=2", "arp_spa={prefix}", "arp_tpa={ip}", "arp_sha={mac}", "arp_tha={mac}"],
    "ip": [
        "nw_src={prefix}",
        "nw_dst={ip}",
        "nw_tos={tos}",
        "nw_ttl={byte}",
        "nw_ecn=1",
        "nw_frag=later",
        "ct_state=+trk+est,ct_nw_src={prefix},ct_nw_proto=6,ct_tp_dst={word}",
    ],
    "tcp": ["nw_dst={prefix}", "tp_src={word}", "tp_dst={masked}", "tcp_flags=+syn-ack"],
    "udp": ["nw_src={ip}", "tp_dst={word}"],
    "sctp": ["tp_src={word}"],
    "icmp": ["icmp_type={byte}", "icmp_code={byte}"],
    "ipv6": ["ipv6_src={ip6}/64", "ipv6_dst={ip6}", "ipv6_label={word}", "nw_tos={tos}"],
    "tcp6": ["ipv6_dst={ip6}/48", "tp_dst={word}"],
    "icmp6,icmp_type=135": ["nd_target={ip6}", "nd_sll={mac}"],
}
ANY_PACKET = [
    "in_port={port}",
    "dl_src={mac}",
    "dl_dst=01:00:00:00:00:00/01:00:00:00:00:00",
    "reg{register}={masked}",
    "metadata={word}",
    "tun_id={word}",
    "tun_src={ip}",
    "pkt_mark={masked}",
    "ct_zone={word}",
    "ct_mark={masked}",
    "ct_label={masked}",
    "tun_metadata0={masked}",
    "conj_id={word}",
]
TAGS = [
    "",
    "",
    "",
    "dl_vlan={vlan}",
    "dl_vlan=0xffff",
    "dl_vlan={vlan},dl_vlan_pcp=3",
    "vlan_tci=0x1000/0x1000",
]

ACTIONS = [
    "output:{port}",
    "normal",
    "flood",
    "all",
    "in_port",
    "local",
    "controller",
    "controller(max_len={byte},id={byte},userdata=01.02)",
    "controller(reason=no_match,pause)",
    "resubmit(,{byte})",
    "resubmit:{port}",
    "resubmit({port},7)",
    "mod_dl_src:{mac}",
    "set_field:{mac}->eth_dst",
    "load:{byte}->NXM_NX_REG{register}[4..15]",
    "set_field:{word}->reg{register}",
    "set_field:{masked}->metadata",
    "set_tunnel:{word}",
    "set_field:{ip}->tun_dst",
    "load:{word}->NXM_NX_XXREG1[40..90]",
    "load:0->NXM_OF_IN_PORT[]",
    "move:NXM_OF_ETH_SRC[]->NXM_OF_ETH_DST[]",
    "move:NXM_NX_REG1[0..7]->NXM_NX_PKT_MARK[8..15]",
    "move:NXM_NX_REG2[0..15]->NXM_NX_TUN_METADATA0[0..15]",
    "output:NXM_NX_REG{register}[0..15]",
    "push:NXM_NX_REG3[],pop:NXM_NX_REG4[]",
    "note:01.02.03.04.05.06",
    "set_queue:{byte}",
    "pop_queue",
    "sample(probability={word},collector_set_id={byte},obs_domain_id={word},obs_point_id={word})",
    "check_pkt_larger({word})->NXM_NX_REG0[3]",
    "ct_clear",
    "group:1",
    "clone(mod_dl_dst:{mac},output:{port})",
    "bundle(eth_src,0,active_backup,ofport,members:1,2)",
    "bundle_load(eth_src,0,active_backup,ofport,NXM_NX_REG5[0..15],members:3)",
    "learn(table=9,priority={word},idle_timeout=60,NXM_OF_VLAN_TCI[0..11],"
    "NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],load:{byte}->NXM_NX_REG1[0..7],output:NXM_OF_IN_PORT[])",
]
IP_ACTIONS = [
    "dec_ttl",
    "mod_nw_tos:{tos}",
    "mod_nw_ttl:{byte}",
    "mod_nw_ecn:2",
    "ct(table={byte},zone={word},nat)",
    "ct(commit,force,zone=NXM_NX_REG6[0..15])",
    "ct(commit,exec(set_field:{masked}->ct_mark,load:1->NXM_NX_CT_LABEL[64]))",
]
PROTOCOL_ACTIONS = {
    "arp": [
        "load:2->NXM_OF_ARP_OP[]",
        "move:NXM_NX_ARP_SHA[]->NXM_NX_ARP_THA[]",
        "set_field:{ip}->arp_spa",
    ],
    "ip": IP_ACTIONS + ["mod_nw_src:{ip}", "set_field:{ip}->ip_dst"],
    "tcp": IP_ACTIONS
    + [
        "mod_tp_dst:{word}",
        "set_field:{word}->tcp_src",
        "ct(commit,nat(dst=10.0.0.1-10.0.0.9:80-90,random))",
    ],
    "udp": IP_ACTIONS + ["mod_tp_src:{word}", "ct(commit,nat(src={ip},persistent))"],
    "icmp": ["set_field:0->icmp_type"],
    "ipv6": IP_ACTIONS + ["set_field:{ip6}->ipv6_src", "ct(commit,nat(src={ip6}))"],
    "icmp6,icmp_type=135": ["set_field:{ip6}->nd_target"],
}
# By the first version that has them.
VERSION_ACTIONS = {
    10: ["mod_vlan_vid:{vlan}", "mod_vlan_pcp:2"],
    13: ["push_vlan:0x8100,set_field:4101->vlan_vid"],
}
INSTRUCTIONS = [
    "clear_actions",
    "write_actions(output:{port})",
    "write_metadata:{masked}",
    "goto_table:200",
]


class Values(dict):
    def __init__(self, random):
        self.random = random

    def __missing__(self, kind):
        number = self.random.randrange
        value, mask = number(1, 1 << 16), number(1, 1 << 16)
        return {
            "byte": number(1, 200),
            "word": value,
            "masked": f"{value & mask:#x}/{mask:#x}",
            "port": number(1, 9),
            "register": number(16),
            "vlan": number(1, 4095),
            "tos": 4 * number(64),
            "ip": f"10.{number(256)}.{number(256)}.1",
            "prefix": f"10.{number(256)}.0.0/{number(16, 25)}",
            "ip6": f"fd00:{value:x}::",
            "mac": f"02:00:00:00:{number(256):02x}:01",
        }[kind]


def rules(random, version, count):
    def some(choices, most):
        return random.sample(choices, random.randint(0, min(most, len(choices))))

    for priority in range(1, count + 1):
        protocol = random.choice(list(PROTOCOLS))
        match = [protocol, *some(PROTOCOLS[protocol], 3), *some(ANY_PACKET, 2), random.choice(TAGS)]
        words = some(["cookie={word}", "idle_timeout=900", "hard_timeout=999", "send_flow_rem"], 2)
        choices = (
            ACTIONS + 3 * PROTOCOL_ACTIONS.get(protocol, []) + VERSION_ACTIONS[min(version, 13)]
        )
        actions = random.choices(choices, k=random.randint(0, 4))
        for push in [each for each in actions if each.startswith("push_vlan")][1:]:
            actions.remove(push)  # ovs-ofctl refuses a third tag.
        if version >= 13:
            actions = (
                some(["meter:1"], 1)
                + actions
                + [each for each in INSTRUCTIONS if random.random() < 0.1]
            )
        if version >= 14:
            words += some(["importance={byte}"], 1)
        if random.random() < 0.03 and "conj_id={word}" not in match:
            actions = ["conjunction({word},1/2)"]
        table = 1 if "write_metadata:{masked}" in actions else random.randrange(4)
        line = f"table={table},priority={priority},{','.join(filter(None, words + match))}"
        yield f"{line} actions={','.join(actions) or 'drop'}".format_map(Values(random))


def groups(version):
    yield "group_id=1,type=all,bucket=output:1,bucket=mod_dl_dst:02:00:00:00:00:01,output:2"
    yield "group_id=2,type=select,bucket=weight:5,output:1,bucket=weight:1,resubmit(,3)"
    yield "group_id=3,type=ff,bucket=watch_port:1,output:1,bucket=watch_group:1,group:1"
    yield "group_id=4,type=indirect,bucket=load:1->NXM_NX_REG0[],output:3"
    if version == 15:
        select = "type=select,selection_method"
        yield f"group_id=5,{select}=hash,fields(ip_src,tcp_dst),bucket=bucket_id:7,output:1"
        yield f"group_id=6,{select}=dp_hash,bucket=ct(commit,table=2,nat(dst=10.0.0.1))"


METERS = [
    "meter=1,kbps,burst,stats,band=type=drop,rate=1000,burst_size=50",
    "meter=2,pktps,stats,band=type=drop,rate=10",
]
