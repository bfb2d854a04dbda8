"""Two Kubernetes nodes with containerd and stock kube-proxy, joined in both the manual's ways."""

import contextlib
import json
import subprocess
import unittest

import images
from images import lab, who

CONTROL = "192.0.2.1"
DNS = "10.96.0.10"
NODE_PORT, LOCAL_NODE_PORT, HOST_PORT = 30080, 30081, 8080
LIMIT = 10_000_000  # Bits a second.

CONTAINERD = """
version = 2
root = "{home}/containerd/root"
state = "{home}/containerd/state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{home}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
restrict_oom_score_adj = true
disable_apparmor = true
containerd.snapshotter = "native"
cni.bin_dir = "{home}/plugins"
cni.conf_dir = "{home}/net.d"
"""

COREFILE = """
.:53 {
    kubernetes cluster.local {
        kubeconfig /host/kubeconfig
    }
}
"""


def kubeconfig(server):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": "c", "cluster": {"server": server, "insecure-skip-tls-verify": True}}
        ],
        "users": [{"name": "u", "user": {"token": "test"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    }


def pod(name, node, container=None, annotations=None, **spec):
    container = {"name": "main", "image": images.IMAGE, "command": images.SERVE.split()} | (
        container or {}
    )
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations},
        "spec": {"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 1}
        | spec,
    }


def service(name, app, port, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"selector": {"app": app}, "ports": [port]} | spec,
    }


class Control(lab.Host):
    """The control plane, on a LAN that the nodes join. It is also the client from outside."""

    def __init__(self, scope):
        super().__init__(scope, "control")
        self.ip("link add lan up type bridge", f"address add {CONTROL}/24 dev lan")
        home = self.directory
        self.kubeconfig = home / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(kubeconfig(f"https://{CONTROL}:6443")))
        (home / "tokens").write_text("test,admin,admin,system:masters\n")
        self.run(f"openssl genrsa -out {home}/key 2048")
        self.start("etcd --data-dir etcd", "etcd.out")
        self.start(
            f"kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address {CONTROL} "
            "--cert-dir certs --token-auth-file tokens --service-cluster-ip-range 10.96.0.0/16 "
            "--service-account-key-file key --service-account-signing-key-file key "
            "--service-account-issuer test --disable-admission-plugins ServiceAccount "
            "--kubelet-preferred-address-types InternalIP",
            "apiserver.out",
        )
        lab.wait_until(lambda: self.tries("get --raw /readyz"), "the API server")
        self.start(
            "kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 "
            "--controllers endpointslice-controller",
            "controllers.out",
        )

    def command(self, arguments):
        return f"kubectl --kubeconfig {self.kubeconfig} --cache-dir {self.directory} {arguments}"

    def kubectl(self, arguments, text=None):
        return self.run(self.command(arguments), text)

    def tries(self, arguments):
        return self.attempt(self.command(arguments)).returncode == 0

    def await_pods(self):
        try:
            lab.wait_until(lambda: self.tries("wait --for condition=Ready pod --all --timeout 0"))
        except AssertionError:
            raise lab.Failed(self.kubectl("get events --field-selector type=Warning")) from None


class Node(images.Machine):
    def __init__(self, control, number, addresses, **settings):
        super().__init__(control.scope, f"node{number}", addresses, **settings)
        self.address = f"192.0.2.1{number}"
        self.join("uplink", control, self.name)
        control.ip(f"link set {self.name} master lan")
        self.ip(f"address add {self.address}/24 dev uplink", f"route add default via {CONTROL}")
        self.run("sysctl -q net.ipv4.ip_forward=1")
        self.start_containerd()
        self.start_kubelet(control.kubeconfig)
        # Those zeroes keep it from changing the machine's conntrack settings.
        self.start(
            f"kube-proxy --kubeconfig {control.kubeconfig} --hostname-override {self.name} "
            "--cluster-cidr 10.244.0.0/16 --conntrack-max-per-core 0 --oom-score-adj 0 "
            "--conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0",
            "proxy.out",
        )

    def start_containerd(self):
        home = self.directory
        (home / "plugins").mkdir()
        (home / "plugins/flowtier").symlink_to(f"{images.PLUGINS[0]}/flowtier")
        for name in "host-local", "loopback", "portmap":
            (home / "plugins" / name).symlink_to(f"{images.PLUGINS[1]}/{name}")
        self.write("containerd.toml", CONTAINERD.format(home=home, image=images.IMAGE))
        self.scope.callback(self.unmount)
        self.start("containerd --config containerd.toml", "containerd.out")
        ctr = f"ctr --address {home}/containerd.sock --namespace k8s.io"
        lab.wait_until(lambda: self.attempt(f"{ctr} version").returncode == 0, "containerd")
        self.run(f"{ctr} image import --snapshotter native {images.write_image(home / 'image')}")
        self.scope.callback(self.remove_containers, ctr)

    def start_kubelet(self, credentials):
        home = self.directory
        configuration = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": False,
            "clusterDNS": [DNS],
            "clusterDomain": "cluster.local",
            "containerRuntimeEndpoint": f"unix://{home}/containerd.sock",
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "podLogsDir": f"{home}/logs",
            "resolvConf": "",
            "volumePluginDir": f"{home}/volumes",
        }
        self.start(
            f"kubelet --config {self.write('kubelet.json', configuration)} --cert-dir {home}/certs "
            f"--kubeconfig {credentials} --root-dir {home}/kubelet --node-ip {self.address} "
            f"--hostname-override {self.name}",
            "kubelet.out",
        )

    def remove_containers(self, ctr):
        for task in self.run(f"{ctr} task list --quiet").split():
            self.attempt(f"{ctr} task delete --force {task}")

    def unmount(self):
        points = self.run("findmnt --list --noheadings --output TARGET").split()
        for point in sorted(points, reverse=True):
            if point.startswith(f"{self.directory}/"):
                subprocess.run(["umount", "--lazy", point], check=False)


class Cluster:
    """`client` and `near` are on node1, and `far` is on node2. A subclass makes the nodes."""

    @classmethod
    def setUpClass(cls):
        cls.control = control = Control(cls.enterClassContext(contextlib.ExitStack()))
        cls.nodes = cls.make_nodes()
        first = cls.nodes[0]
        (first.directory / "dns").mkdir()
        first.write("dns/Corefile", COREFILE)
        first.write("dns/kubeconfig", kubeconfig("https://10.96.0.1"))
        paths = {
            "/host": first.directory / "dns",
            "/coredns": lab.installed("coredns"),
            "/lib": "/lib",
            "/lib64": "/lib64",
        }
        dns = pod(
            "dns",
            "node1",
            {
                "command": "/coredns -conf /host/Corefile".split(),
                "volumeMounts": [
                    {"name": path[1:], "mountPath": path, "readOnly": True} for path in paths
                ],
            },
            volumes=[{"name": to[1:], "hostPath": {"path": str(at)}} for to, at in paths.items()],
        )
        limits = {f"kubernetes.io/{way}-bandwidth": str(LIMIT) for way in ("ingress", "egress")}
        items = [
            dns,
            pod("client", "node1"),
            pod("near", "node1", {"ports": [{"containerPort": 80, "hostPort": HOST_PORT}]}),
            pod("far", "node2"),
            pod("limited", "node1", annotations=limits),
            service("dns", "dns", {"port": 53, "protocol": "UDP"}, clusterIP=DNS),
            service("client", "client", {"port": 80}),
            service("far", "far", {"port": 80, "nodePort": NODE_PORT}, type="NodePort"),
            service(
                "near",
                "near",
                {"port": 80, "nodePort": LOCAL_NODE_PORT},
                type="NodePort",
                externalTrafficPolicy="Local",
            ),
        ]
        lab.wait_until(lambda: control.tries("get node node1 node2"), "the nodes")
        control.kubectl(
            "create -f -", json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        )
        control.await_pods()
        cls.pods = cls.addresses("pod", "status", "podIP")
        cls.services = cls.addresses("service", "spec", "clusterIP")
        for node in cls.nodes:
            cls.await_proxy(node)
        lab.wait_until(
            lambda: control.tries("exec far -- nslookup far.default.svc.cluster.local."), "DNS"
        )

    @classmethod
    def addresses(cls, kind, part, key):
        items = json.loads(cls.control.kubectl(f"get {kind} -o json"))["items"]
        return {item["metadata"]["name"]: item[part][key] for item in items}

    @classmethod
    def await_proxy(cls, node):
        targets = [
            f"--to-destination {cls.pods[name]}:" for name in ("client", "dns", "far", "near")
        ]
        lab.wait_until(
            lambda: all(target in node.run("iptables-save -t nat") for target in targets),
            "kube-proxy's rules",
        )

    def inside(self, name, command):
        return self.control.kubectl(f"exec {name} -- {command}")

    def download(self, client, server):
        self.inside(client, f"wget -qO /dev/null http://{self.pods[server]}/large")

    def test_pods_reach_each_other_on_either_node(self):
        for name in "near", "far":
            answer = self.inside("client", who(self.pods[name]))
            self.assertEqual(answer, f"{name} sees {self.pods['client']}")

    def test_a_cluster_ip_keeps_the_clients_address(self):
        for name in "near", "far":
            answer = self.inside("client", who(self.services[name]))
            self.assertEqual(answer, f"{name} sees {self.pods['client']}")

    def test_a_pod_reaches_itself_by_its_service(self):
        self.assertIn("client sees", self.inside("client", who(self.services["client"])))

    def test_cluster_dns_answers_on_either_node(self):
        for name in "client", "far":
            self.assertEqual(self.inside(name, who("near")), f"near sees {self.pods[name]}")

    def test_node_ports_and_host_ports_are_reached_from_outside(self):
        for node in self.nodes:
            self.assertIn("far sees", self.control.run(who(f"{node.address}:{NODE_PORT}")))
        for port in LOCAL_NODE_PORT, HOST_PORT:
            answer = self.control.run(who(f"{self.nodes[0].address}:{port}"))
            self.assertEqual(answer, f"near sees {CONTROL}")

    def test_traffic_between_pods_stays_in_the_bpf_tiers(self):
        node = self.nodes[0]
        for server in "near", "far":
            self.download("client", server)
            before = node.packets_by_tier()
            for _ in range(3):
                self.download("client", server)
            packets = {tier: count - before[tier] for tier, count in node.packets_by_tier().items()}
            self.assertGreater(packets["tc-bpf"], 300, packets)
            self.assertLess(packets["user"], packets["tc-bpf"] / 20, packets)

    def test_bandwidth_annotations_limit_both_directions(self):
        # A second's worth may pass at once.
        least = images.LARGE_BYTES * 8 / LIMIT - 1.5
        self.assertLess(images.timed(self.download, "client", "near"), least)
        for client, server in ("client", "limited"), ("limited", "client"):
            self.assertGreater(images.timed(self.download, client, server), least)

    def test_a_deleted_pod_leaves_nothing(self):
        node = self.nodes[1]
        self.control.kubectl("create -f -", json.dumps(pod("brief", "node2")))
        self.control.await_pods()
        self.assertEqual(node.pods(), {"default/far", "default/brief"})
        self.control.kubectl("delete pod brief")
        lab.wait_until(lambda: node.leases() == {self.pods["far"]}, "the address to be freed")
        self.assertEqual(node.pods(), {"default/far"})


class Vxlan(Cluster, unittest.TestCase):
    @classmethod
    def make_nodes(cls):
        nodes = []
        for number, other in (1, 2), (2, 1):
            addresses = {
                "subnet": "10.244.0.0/16",
                "gateway": f"10.244.{number}.1",
                "rangeStart": f"10.244.{number}.2",
                "rangeEnd": f"10.244.{number}.254",
            }
            node = Node(cls.control, number, addresses, mtu=1450)
            node.flowtier("bridge add pods")
            node.flowtier(
                f"port add to-node{other} --bridge pods --type vxlan --remote 192.0.2.1{other}"
            )
            nodes.append(node)
        return nodes

    def test_pods_reach_the_outside_from_their_nodes_address(self):
        self.control.serve(7)
        answer = self.inside("far", f"nc {CONTROL} 7")
        self.assertEqual(answer, f"control sees {self.nodes[1].address}")


class Routed(Cluster, unittest.TestCase):
    @classmethod
    def make_nodes(cls):
        nodes = []
        for number, other in (1, 2), (2, 1):
            node = Node(cls.control, number, {"subnet": f"10.244.{number}.0/24"}, ipMasq=False)
            node.ip(f"route add 10.244.{other}.0/24 via 192.0.2.1{other}")
            cls.control.ip(f"route add 10.244.{number}.0/24 via {node.address}")
            nodes.append(node)
        return nodes


if __name__ == "__main__":
    images.main()
