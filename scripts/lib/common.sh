# shellcheck shell=bash
# What every script starts with.
set -euo pipefail
shopt -s inherit_errexit 2>/dev/null || true # Too new for the bash of macOS.
# Without this, bash goes on after Ctrl-C if the program that it was running caught the signal.
trap 'exit 130' INT

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# Prints one line and stops.
die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment at the top of the script and stops with the given status.
usage() {
  sed -n '/^# shellcheck /q; 2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit "${1:-2}"
}

have() { command -v "$1" >/dev/null; }

# Puts the programs of the given groups on PATH.
use_tools() {
  PATH=$("$root/scripts/tools" "$@")
}

# await WHAT COMMAND...: repeats the command until it succeeds, for up to three minutes.
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what"
    sleep 0.3
  done
}
