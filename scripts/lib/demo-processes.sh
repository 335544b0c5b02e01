# shellcheck shell=bash disable=SC2154 # scripts/demo sets work, binary and namespace.
# The demo without root: a control plane on loopback, with the operator as two processes.

# background NAME COMMAND...
background() {
  "${@:2}" >"$work/$1.log" 2>&1 </dev/null &
  echo $! >"$work/$1.pid"
  disown
}

listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Prints the first of eight unused ports.
free_ports() {
  local first port
  for _ in {1..100}; do
    first=$((12000 + RANDOM % 20000))
    for port in $(seq "$first" $((first + 7))); do listening "$port" && continue 2; done
    echo "$first" && return
  done
  die "found no free ports on loopback"
}

start_servers() {
  echo "Without root on Linux there is no kubelet: the operator runs as processes, and pods get ids but stay Pending."
  have curl || die "install curl"
  ports=$(free_ports)
  background zookeeper scripts/serve zookeeper "$work/zookeeper" 127.0.0.1 $((ports + 4))
  background etcd scripts/serve etcd "$work/cluster" $((ports + 5)) $((ports + 6))
  await etcd listening $((ports + 5))
  background apiserver scripts/serve apiserver "$work/cluster" 127.0.0.1 $((ports + 7)) $((ports + 5))
  await "the API server's credentials" test -e "$KUBECONFIG"
  await "the API server" kubectl get --raw /readyz
  background controller-manager scripts/serve controller-manager "$work/cluster"
  background scheduler scripts/serve scheduler "$work/cluster"
}

stop_servers() {
  local file pids=()
  for file in "$work"/*.pid; do [[ ! -e $file ]] || pids+=("$(<"$file")"); done
  ((${#pids[@]})) || return 0
  kill -KILL "${pids[@]}" 2>/dev/null || true
  await "the servers to end" gone "${pids[@]}"
}

gone() { ! kill -0 "$@"; }

start_operator() {
  local zookeeper=127.0.0.1:$((ports + 4)) number webhook
  install_chart --set "zookeeper.connect=$zookeeper" --set replicaCount=0
  kubectl wait --for condition=Established crd/machineidnamespaces.machineid.dev >/dev/null
  # The admission policies let only the chart's service account hand out ids.
  sed "s/{token:/{as: \"system:serviceaccount:$namespace:machineid\", token:/" "$KUBECONFIG" >"$work/operator.kubeconfig"
  for number in 0 1; do
    webhook=127.0.0.1:$((ports + 2 + number))
    background "machineid-$number" env "KUBECONFIG=$work/operator.kubeconfig" "$binary" run \
      --zookeeper "$zookeeper" --session-timeout 4s --pod-name "machineid-$number" --pod-namespace "$namespace" \
      --http-address "127.0.0.1:$((ports + number))" --webhook-address "$webhook" --webhook-url "https://$webhook"
    await "machineid-$number" get_from "machineid-$number" /readyz
    echo "machineid-$number is ready"
  done
}

replicas() { echo machineid-0 machineid-1; }

get_from() { curl --silent --fail --noproxy '*' "http://127.0.0.1:$((ports + ${1#machineid-}))$2"; }

metrics_of() { get_from "$1" /metrics; }

kill_replica() {
  kill -KILL "$(<"$work/$1.pid")"
  rm "$work/$1.pid"
}

pods_have_ids() { (($(kubectl get pods --selector machineid.dev/id --output name | wc -l) == $1)); }

await_pods() { await "$1 pods with ids" pods_have_ids "$1"; }

show_output() { :; }
