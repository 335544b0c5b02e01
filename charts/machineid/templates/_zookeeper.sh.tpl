#!/bin/bash
# Starts and probes one server of the bundled ensemble: zookeeper.sh start | ready | live
# The StatefulSet sets SERVERS, SERVICE and POD_IP.
set -euo pipefail

readonly data=/data/zookeeper login=/etc/zookeeper/login ordinal=${HOSTNAME##*-}
# An empty server listens here, plus its ordinal, so that a stale DNS record cannot speak for another.
readonly empty_port=2190

host() { echo "${HOSTNAME%-*}-$1.$SERVICE"; }

ask() { nc -w 2 "$1" 2181 <<<"$2" 2>/dev/null || true; }

has_data() { compgen -G "$data/version-2/snapshot.*" >/dev/null; }

# Sets username and password, escaped for a JAAS file.
read_login() {
  local key value
  for key in username password; do
    value=$(<"$login/$key")
    value=${value%$'\r'}
    value=${value//\\/\\\\}
    printf -v "$key" %s "${value//\"/\\\"}"
  done
}

jaas() {
  local username password module=org.apache.zookeeper.server.auth.DigestLoginModule
  read_login
  echo "Server { $module required \"user_$username\"=\"$password\"; };"
  echo "QuorumServer { $module required \"user_$username\"=\"$password\"; };"
  echo "QuorumLearner { $module required username=\"$username\" password=\"$password\"; };"
}

configuration() {
  printf '%s\n' "dataDir=$data" clientPort=2181 tickTime=1000 initLimit=30 syncLimit=5 maxSessionTimeout=600000 \
    autopurge.purgeInterval=1 autopurge.snapRetainCount=3 preAllocSize=8192 snapSizeLimitInKb=65536 \
    admin.enableServer=false 4lw.commands.whitelist=ruok,srvr,mntr \
    authProvider.sasl=org.apache.zookeeper.server.auth.SASLAuthenticationProvider \
    enforce.auth.enabled=true enforce.auth.schemes=sasl
  ((SERVERS > 1)) || return 0
  printf '%s\n' quorumListenOnAllIPs=true \
    quorum.auth.enableSasl=true quorum.auth.learnerRequireSasl=true quorum.auth.serverRequireSasl=true
  local peer
  for ((peer = 0; peer < SERVERS; peer++)); do echo "server.$((peer + 1))=$(host "$peer"):2888:3888"; done
}

# What an empty server may do: join, vote or wait.
#
# Two empty servers are a majority. Left alone, they would begin a second history beside the third
# server's, and the two could later be mixed. So an empty server joins a leader without a vote. It votes
# only if a majority is known to be empty, and then one at a time, so that any data wins the election.
next_step() {
  local peer running=0 step=vote
  for ((peer = 0; peer < SERVERS; peer++)); do
    ((peer != ordinal)) || continue
    if nc -z -w 2 "$(host "$peer")" $((empty_port + peer)) 2>/dev/null; then
      ((peer > ordinal)) || step="wait"
      continue
    fi
    case $(ask "$(host "$peer")" srvr) in
      *'Mode: leader'*) echo join && return ;;
      '') step="wait" ;;
      *) running=$((running + 1)) ;;
    esac
  done
  ((running <= SERVERS / 2)) || step="wait"
  echo "$step"
}

await_turn() {
  local listener step
  echo "This server has no data. It waits for a leader, or for every other server to answer."
  touch /tmp/waiting
  nc -dlk "$POD_IP" $((empty_port + ordinal)) >/dev/null &
  listener=$!
  while step=$(next_step) && [[ $step == wait ]]; do sleep 0.5; done
  kill "$listener"
  wait "$listener" || true
  echo "This server goes on to $step."
  # An attempt to join may have left these.
  rm -f "$data"/version-2/{accepted,current}Epoch "$data/initialize"
  [[ $step == join ]] || touch "$data/initialize"
}

start() {
  trap exit TERM
  mkdir -p "$data"
  echo $((ordinal + 1)) >"$data/myid"
  (umask 077 && jaas >/tmp/jaas.conf)
  configuration >/tmp/zoo.cfg
  # Pods change their addresses, and a password is taken as it is.
  printf '%s\n' networkaddress.cache.ttl=1 networkaddress.cache.negative.ttl=1 policy.expandProperties=false \
    >/tmp/java.security
  has_data || await_turn
  rm -f /tmp/waiting
  # The image's working directory holds lib. DIGEST-MD5 is refused in FIPS mode.
  exec java -cp 'lib/*:/conf' -XX:MaxRAMPercentage=50 -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
    -XX:+ExitOnOutOfMemoryError -XX:-UsePerfData -Djava.security.properties=/tmp/java.security \
    -Djava.security.auth.login.config=/tmp/jaas.conf -Dzookeeper.fips-mode=false \
    -Dzookeeper.db.autocreate=false -Dzookeeper.fastleader.maxNotificationInterval=2000 \
    org.apache.zookeeper.server.quorum.QuorumPeerMain /tmp/zoo.cfg
}

ready() { [[ $(ask 127.0.0.1 srvr) == *Mode:* ]]; }

# A restart takes up a new login, and lets a server whose leader went away before it had joined choose again.
live() {
  [[ $(jaas) == "$(</tmp/jaas.conf)" ]] || return
  [[ -e /tmp/waiting ]] || { has_data && [[ $(ask 127.0.0.1 ruok) == imok ]]; }
}

"$1"
