#!/usr/bin/env bash
# Installs a Redis or Valkey server with the system's package manager, unless there is one already.
set -euo pipefail

has() { command -v "$1" >/dev/null; }

as_root() {
	if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

if [[ -n ${OUTRIGGER_STORE_BIN:-} ]] || has redis-server || has valkey-server; then
	exit 0
fi

echo "Neither redis-server nor valkey-server is on PATH; installing one."
if has apt-get; then
	install=(env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends)
	as_root apt-get update
	as_root "${install[@]}" redis-server || as_root "${install[@]}" valkey-server
elif has dnf; then
	as_root dnf install -y valkey || as_root dnf install -y redis
elif has brew; then
	brew install redis
else
	echo "Found no apt-get, dnf or brew. Install Redis or Valkey, or set OUTRIGGER_STORE_BIN to a server." >&2
	exit 1
fi
