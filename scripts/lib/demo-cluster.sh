# shellcheck shell=bash disable=SC2154 # scripts/demo sets work, binary and namespace.
# The demo as root: a whole cluster, in which the operator, its ZooKeeper and the example run as pods.

cluster() { scripts/cluster "$1" "$work/cluster" "${@:2}"; }

start_servers() {
  cluster up 0
  cluster add-ons
  scripts/image zookeeper "$work/zookeeper.tar"
  cluster load "$work/zookeeper.tar"
}

stop_servers() { [[ ! -d $work/cluster/servers ]] || cluster down; }

start_operator() {
  scripts/image operator "$work/machineid.tar" "$binary"
  cluster load "$work/machineid.tar"
  install_chart --wait --set zookeeper.bundled.enabled=true --set image.repository=localhost/machineid,image.tag=dev
  kubectl get pods --namespace "$namespace"
}

replicas() {
  kubectl get pods --namespace "$namespace" --selector app.kubernetes.io/name=machineid \
    --output 'jsonpath={.items[*].metadata.name}'
}

metrics_of() { kubectl get --raw "/api/v1/namespaces/$namespace/pods/$1:8080/proxy/metrics"; }

kill_replica() {
  cluster signal-container KILL \
    "$(kubectl get pod "$1" --namespace "$namespace" --output 'jsonpath={.status.containerStatuses[0].containerID}')"
  # Its container would restart and might win again, which shows less.
  kubectl delete pod "$1" --namespace "$namespace" --wait=false >/dev/null
}

await_pods() { kubectl wait deployment/hello "--for=jsonpath={.status.readyReplicas}=$1" --timeout 3m >/dev/null; }

show_output() {
  echo
  kubectl logs --selector app=hello --prefix
}
