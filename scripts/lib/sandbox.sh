# shellcheck shell=bash
# The namespaces that hold a cluster, and the servers in them. Killing the first process ends all.
: "${dir:?}"
node_ip=10.244.0.1

# The pid of the sandbox's first process, unless that has gone.
sandbox_pid() {
  local pid
  pid=$(cat "$dir/sandbox.pid" 2>/dev/null) && grep -qsF "$dir/sandbox.pid" "/proc/$pid/cmdline" && echo "$pid"
}

enter() {
  local pid
  pid=$(sandbox_pid) || die "the cluster in $dir is not running"
  # Not `ip netns exec`, which remounts /sys and so hides the cgroups from the kubelet.
  nsenter --target "$pid" --pid --mount "$@"
}

inside() { enter --net env --chdir="$PWD" "$@"; }

create_sandbox() {
  mkdir "$dir/logs" "$dir/servers"
  # /proc is still the host's when the first process reads its pid. Then it only reaps orphans.
  # shellcheck disable=SC2016
  setsid --fork unshare --pid --mount --net --fork bash -c \
    'read -r pid _ </proc/self/stat; mount -t proc proc /proc && echo "$pid" >"$0" && { sleep infinity & wait; }' \
    "$dir/sandbox.pid" </dev/null >"$dir/logs/sandbox.log" 2>&1
  await "the namespaces (see $dir/logs/sandbox.log)" sandbox_pid
  inside ip -batch - <<IP
link set lo up
link add cni0 address 02:00:00:00:00:01 type bridge
address add $node_ip/16 dev cni0
link set cni0 up
route add 10.96.0.0/24 dev cni0
IP
  inside sysctl --quiet net.ipv4.ip_forward=1
  shield_host
}

# A kubelet writes to fixed folders and sets machine-wide kernel values. It gets copies of both.
shield_host() {
  local folder setting
  inside mount --make-rshared /
  for folder in /var/lib/cni /var/lib/kubelet /var/log/containers /run/containerd; do
    mkdir -p "$folder"
    inside mount -t tmpfs tmpfs "$folder"
  done
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
    cat "/proc/sys/$setting" >"$dir/sysctl-${setting##*/}"
    inside mount --bind "$dir/sysctl-${setting##*/}" "/proc/sys/$setting"
  done
}

destroy_sandbox() {
  local pid
  pid=$(sandbox_pid) || return 0
  kill -KILL "$pid"
  await "the cluster's processes to end" test ! -e "/proc/$pid"
}

# start NAME COMMAND...: runs a server inside, and keeps the command for restarts.
start() {
  local server=$dir/servers/$1
  printf 'echo $$ >%q; exec%s\n' "$server.pid" "$(printf ' %q' "${@:2}")" >"$server.sh"
  restart "$1"
}

signal() {
  [[ -f $dir/servers/$2.sh ]] || die "the cluster has no server named $2"
  # The shell's kill, because procps's takes a small process group for a signal.
  inside bash -c 'kill "$@"' kill -s "$1" -- "-$(<"$dir/servers/$2.pid")"
  if [[ $1 == KILL ]]; then
    await "$2 to end" inside test ! -e "/proc/$(<"$dir/servers/$2.pid")"
    rm "$dir/servers/$2.pid"
  fi
}

restart() {
  local server=$dir/servers/$1
  if [[ -s $server.pid ]] && inside test -e "/proc/$(<"$server.pid")"; then signal KILL "$1"; fi
  inside setsid --fork bash "$server.sh" </dev/null >>"$dir/logs/$1.log" 2>&1
}

# Two relays, joined by a Unix socket. The outer one shares all but the network with the cluster.
forward() {
  local name=forward-$RANDOM$RANDOM
  local log=$dir/logs/$name.log
  start "$name-inside" socat "UNIX-LISTEN:/run/containerd/$name,fork,backlog=128" "TCP:$1,nodelay"
  await "a relay to $1" inside test -S "/run/containerd/$name"
  enter setsid --fork socat -d -d TCP-LISTEN:0,bind=127.0.0.1,fork,nodelay,backlog=128 \
    "UNIX-CONNECT:/run/containerd/$name" </dev/null >"$log" 2>&1
  await "a relay to $1" grep -q 'listening on' "$log"
  sed -n '/listening on/{s/.*://p;q}' "$log"
}
