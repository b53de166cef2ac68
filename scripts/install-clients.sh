#!/usr/bin/env bash
# Installs the Node.js and Python clients that test/clients runs, in .tools/clients.
set -euo pipefail
cd "$(dirname "$0")/.."

redis_py=7.4.0
manifests=test/clients/testdata
prefix=$PWD/.tools/clients
mkdir -p "$prefix"

has() { command -v "$1" >/dev/null; }

fail() {
	echo "Cannot install the clients for test/clients: $1." >&2
	exit 1
}

conda_install() {
	micromamba create --quiet --yes --prefix "$prefix/$1" --override-channels --channel conda-forge "$2"
}

apt_install() {
	local sudo=()
	if [[ $EUID -ne 0 ]]; then sudo=(sudo); fi
	"${sudo[@]}" apt-get update
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

install_node() {
	PATH=$PATH:$prefix/nodejs/bin
	if has node && has npm; then
		:
	elif has micromamba; then
		conda_install nodejs nodejs
	elif has apt-get; then
		apt_install nodejs npm
	else
		fail "node and npm are not on PATH"
	fi
	ln -sf "$(command -v node)" "$prefix/node"
}

# The copy in "installed" is made last, so an install that fails is tried again.
install_packages() {
	cp "$manifests"/package{,-lock}.json "$prefix"
	npm ci --prefix "$prefix" --ignore-scripts --no-audit --no-fund
	cp "$manifests/package-lock.json" "$prefix/installed"
}

install_python() {
	local python
	if has micromamba && conda_install conda "redis-py=$redis_py"; then
		python=$prefix/conda/bin/python
	elif has python3 && python3 -m venv "$prefix/venv" && "$prefix/venv/bin/pip" install --quiet "redis==$redis_py"; then
		python=$prefix/venv/bin/python
	elif has apt-get && apt_install python3-redis; then
		python=/usr/bin/python3
	else
		fail "redis-py needs micromamba, python3 with pip, or apt-get"
	fi
	# Not a link: Python finds its packages by the path that it was started with.
	printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$python" >"$prefix/python"
	chmod +x "$prefix/python"
}

if [[ ! -x $prefix/node ]] || ! cmp -s "$manifests/package-lock.json" "$prefix/installed"; then
	echo "Installing ioredis and BullMQ in $prefix"
	install_node
	install_packages
fi
if ! "$prefix/python" -c 'import redis' 2>/dev/null; then
	echo "Installing redis-py in $prefix"
	install_python
fi
