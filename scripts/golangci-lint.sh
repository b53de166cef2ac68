#!/usr/bin/env bash
# Runs the pinned golangci-lint, first installing it in .tools if need be.
set -euo pipefail

version=2.12.2
prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/golangci-lint-$version

if [[ ! -x $prefix/bin/golangci-lint ]]; then
	echo "Installing golangci-lint $version in $prefix"
	# conda-forge's build saves several minutes of compiling.
	if command -v micromamba >/dev/null; then
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "golangci-lint=$version"
	else
		GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi
exec "$prefix/bin/golangci-lint" "$@"
