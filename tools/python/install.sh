#!/usr/bin/env bash
# Installs the client into a directory, with the tools that ./dev has put in the cache. It builds
# from a copy, since pip would write into the source.
# usage: install.sh DIRECTORY
set -euo pipefail

target=$(realpath --canonicalize-missing "$1")
copy=$(mktemp --directory)
trap 'rm -rf "$copy"' EXIT
cd "$(dirname "$0")/../.."
cp --recursive --dereference --parents proto/version.h proto/flowtier tools/python/flowtier \
  tools/python/{setup.py,pyproject.toml} "$copy"
flowtier-python -m pip install --quiet --no-index --no-build-isolation --no-deps --no-cache-dir \
  --root-user-action ignore --target "$target" "$copy/tools/python"
