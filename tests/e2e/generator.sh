# shellcheck shell=busybox
# Appends "MILLISECONDS SNOWFLAKE" to the pod's journal until it is killed: it ignores SIGTERM.
# The clock ticks every 100 ms, so two holders of one machine id make duplicates at once.
exec >>"/journal/$POD_NAME.$POD_UID"
[ -n "$MACHINE_ID" ] || echo "started without an id"
# Each further id stands for another process, with a journal of its own.
# shellcheck disable=SC2153 # The operator sets both.
further_ids=$(echo "$MACHINE_IDS" | cut -s -d, -f2- | tr , ' ')
while :; do
  # shellcheck disable=SC3028 # BusyBox has it.
  now=$((${EPOCHREALTIME/./} / 1000))
  if [ $((now / 100)) != "$tick" ]; then
    tick=$((now / 100))
    echo "$now $((tick << 22 | MACHINE_ID << 12))"
    for id in $further_ids; do
      echo "$now $((tick << 22 | id << 12))" >>"/journal/$POD_NAME.$POD_UID.$id"
    done
  fi
  sleep 0.08
done
