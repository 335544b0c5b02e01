#!/bin/sh
# Starts PHP-FPM with one worker for each of the container's machine ids.
set -eu
: "${MACHINE_IDS:?is not set; does the pod have the label machineid.dev/namespace?}"
WORKERS=$(echo "$MACHINE_IDS" | tr , '\n' | wc -l)
export WORKERS
exec php-fpm --nodaemonize --force-stderr --fpm-config /app/php-fpm.conf
