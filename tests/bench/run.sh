#!/bin/bash
# Installs the peers, builds ckptfs and benchmarks them side by side. See --help.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/deps.sh
. "$root/tests/deps.sh"

"$root/tools/install-deps.sh"
deps_apt borgbackup curl python3-numpy s3fs time
PATH=$(deps_conda peers restic rclone s5cmd)/bin:$PATH
(
	cd "$root"
	build=${CKPTFS_BUILD:-build}
	[[ -f $build/build.ninja ]] || meson setup "$build"
	ninja --quiet -C "$build"
) >&2
PYTHONPATH=$root/tests/e2e exec /usr/bin/python3 "$root/tests/bench/main.py" "$@"
