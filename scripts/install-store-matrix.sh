#!/usr/bin/env bash
# Installs the other servers that the matrix tests run against, from conda-forge, in .tools/stores.
# They are required in CI. Elsewhere the tests run against whichever could be installed.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(redis-server=6.2.6 redis-server=8.8.0 valkey-server=9.1.0)

missing() {
	echo "No $1 for the matrix tests: $2." >&2
	if [[ -n ${CI:-} ]]; then exit 1; fi
}

for package in "${packages[@]}"; do
	prefix=$PWD/.tools/stores/${package/=/-}
	if [[ -x $prefix/bin/redis-server ]]; then
		continue
	elif ! command -v micromamba >/dev/null; then
		missing "$package" "micromamba is not on PATH"
	else
		echo "Installing $package in $prefix"
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$package" ||
			missing "$package" "micromamba could not install it"
	fi
done
