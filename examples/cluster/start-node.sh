#!/usr/bin/env bash
# Usage: start-node.sh head OWN_IP [RAY_FLAG...]
#        start-node.sh HEAD_IP:PORT OWN_IP [RAY_FLAG...]
#
# Runs one node of a Ray cluster on a plain machine, until it is stopped. Every node needs misfuse[cluster] on its PATH,
# and the same secret in RAY_AUTH_TOKEN. Ray's traffic is not encrypted, so keep to a network that you trust.
set -euo pipefail

role=${1:?say head, or the address of the head}
own_ip=${2:?give the IP address of this machine}
shift 2
: "${RAY_AUTH_TOKEN:?set it to the same secret on every node, such as one from: openssl rand -hex 32}"
export RAY_AUTH_MODE=token
# A cluster that opted out of statistics still reports that it did, unless the URL is unusable.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled:

if [ "$role" = head ]; then
    exec ray start --block --head --node-ip-address "$own_ip" --dashboard-host "$own_ip" "$@"
fi
exec ray start --block --address "$role" --node-ip-address "$own_ip" "$@"
