"""An os-ken application that learns addresses, over OpenFlow 1.3."""

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import handler, ofp_event
from os_ken.ofproto import ofproto_v1_3 as protocol
from os_ken.ofproto import ofproto_v1_3_parser as messages


def add_rule(switch, priority, port, **match):
    actions = messages.OFPInstructionActions(
        protocol.OFPIT_APPLY_ACTIONS, [messages.OFPActionOutput(port)]
    )
    switch.send_msg(
        messages.OFPFlowMod(
            switch, priority=priority, match=messages.OFPMatch(**match), instructions=[actions]
        )
    )


class LearningSwitch(OSKenApp):
    OFP_VERSIONS = [protocol.OFP_VERSION]
    ports = {}

    @handler.set_ev_cls(ofp_event.EventOFPSwitchFeatures, handler.CONFIG_DISPATCHER)
    def ask_for_misses(self, event):
        add_rule(event.msg.datapath, 0, protocol.OFPP_CONTROLLER)

    @handler.set_ev_cls(ofp_event.EventOFPPacketIn, handler.MAIN_DISPATCHER)
    def forward(self, event):
        switch, frame, in_port = (
            event.msg.datapath,
            bytes(event.msg.data),
            event.msg.match["in_port"],
        )
        destination, source = frame[:6].hex(":"), frame[6:12].hex(":")
        self.ports[switch.id, source] = in_port
        port = self.ports.get((switch.id, destination), protocol.OFPP_FLOOD)
        if port != protocol.OFPP_FLOOD:
            add_rule(switch, 1, port, eth_src=source, eth_dst=destination)
        switch.send_msg(
            messages.OFPPacketOut(
                switch, protocol.OFP_NO_BUFFER, in_port, [messages.OFPActionOutput(port)], frame
            )
        )
