#!/bin/bash
# Installs the Debian 12 packages that building and running ckptfs needs. Run as root or with sudo
# available.
set -euo pipefail
# shellcheck source=tests/deps.sh
. "$(dirname "$0")/../tests/deps.sh"

deps_apt gcc libc6-dev meson pkgconf fuse3 ca-certificates \
	libcurl4-openssl-dev libexpat1-dev libfuse3-dev libglib2.0-dev libjansson-dev \
	librocksdb-dev libssl-dev libxxhash-dev libzstd-dev
