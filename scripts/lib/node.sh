# shellcheck shell=bash
# A node is a containerd and a kubelet. All nodes share one bridge, one address and one kube-proxy.
: "${dir:?}" "${node_ip:?}"

is_oldest() { [[ $(kubelet --version) == *v1.30.* ]]; }

node_ctr() { inside ctr --address "$1/containerd.sock" --namespace k8s.io "${@:2}"; }

load_image() { node_ctr "$1" images import "$2" >/dev/null; }

configure_containerd() {
  local node=$1 number=$2 plugins=/usr/lib/cni
  [[ -x $plugins/bridge ]] || plugins=/opt/cni/bin
  mkdir -p "$node/cni"
  cat >"$node/cni/bridge.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "hairpinMode": true,
  "ipam": {"type": "host-local", "dataDir": "$node/ipam", "subnet": "10.244.0.0/16", "gateway": "$node_ip",
           "rangeStart": "10.244.$number.1", "rangeEnd": "10.244.$number.254",
           "routes": [{"dst": "10.96.0.0/24", "gw": "$node_ip"}]}}]}
JSON
  cat >"$node/containerd.toml" <<TOML
version = 2
root = "$node/containerd"
state = "$node/state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "$node/containerd.sock"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/busybox:stable"
# Inside another container, runc may not lower a process's OOM score.
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
cni = { bin_dir = "$plugins", conf_dir = "$node/cni" }
TOML
}

configure_kubelet() {
  local node=$1 number=$2
  cat >"$node/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$node/containerd.sock
port: $((11000 + number))
healthzPort: 0
tlsCertFile: $dir/plane/apiserver.crt
tlsPrivateKeyFile: $dir/plane/apiserver.key
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
podLogsDir: $node/pod-logs
resolvConf: ""
clusterDNS: [$node_ip]
clusterDomain: cluster.local
# Leave the host's cgroups, swap, disk and firewall as they are.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
makeIPTablesUtilChains: false
# Renew the node's Lease each second, so that tests wait less.
nodeLeaseDurationSeconds: 4
nodeStatusUpdateFrequency: 2s
volumeStatsAggPeriod: 3s
YAML
  # Restart containers soon, too. Kubernetes 1.30 has no such setting.
  is_oldest || cat >>"$node/kubelet.yaml" <<YAML
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
YAML
}

# start_node NUMBER [KUBELET_FLAG...]
start_node() {
  local number=$1 node=$dir/node-$1
  [[ $number =~ ^[1-9][0-9]?$ && ! -e $node ]] || die "a new node needs an unused number from 2 to 99"
  local link=$((7000 + number))
  configure_containerd "$node" "$number"
  configure_kubelet "$node" "$number"
  start "containerd-$number" containerd --config "$node/containerd.toml"
  await "containerd (see $dir/logs)" node_ctr "$node" version
  load_image "$node" "$dir/busybox.tar"
  # Freezing this relay cuts the kubelet off from the API server.
  start "link-$number" socat "TCP-LISTEN:$link,bind=127.0.0.1,fork,nodelay" "TCP:$node_ip:6443,nodelay"
  kubeconfig_through "$link" "$node/kubeconfig"
  start "kubelet-$number" kubelet --config "$node/kubelet.yaml" --kubeconfig "$node/kubeconfig" \
    --root-dir "$node/kubelet" --hostname-override "node-$number" --node-ip "$node_ip" "${@:2}"
  await "node-$number (see $dir/logs)" kubectl wait --for=condition=Ready "node/node-$number" --timeout=10s
}

start_kube_proxy() {
  local flags=()
  if is_oldest; then flags=(--feature-gates NFTablesProxyMode=true); fi
  # The zeros keep it from changing the host's connection tracking.
  start kube-proxy kube-proxy --kubeconfig "$dir/plane/kubeconfig" --hostname-override node-1 --proxy-mode nftables \
    --cluster-cidr 10.244.0.0/16 --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 "${flags[@]}"
}

signal_container() {
  local task
  for task in "$dir"/node-*/state/io.containerd.runtime.v2.task/k8s.io/"${2#containerd://}"; do
    node_ctr "${task%/state/*}" tasks kill --signal "SIG$1" "${task##*/}"
  done
}

# The cgroups of containers that were killed with the cluster are all that it leaves on the host.
remove_cgroups() {
  local task
  for task in "$dir"/node-*/state/io.containerd.runtime.v2.task/k8s.io/*; do
    rmdir /sys/fs/cgroup{,/*}/k8s.io/"${task##*/}" 2>/dev/null || true
  done
}
