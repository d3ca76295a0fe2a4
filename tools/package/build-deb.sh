#!/bin/bash
# Builds ckptfs and its Debian package, and prints the package's path.
#
# usage: tools/package/build-deb.sh [OUTPUT-DIRECTORY]
set -euo pipefail
output=$(realpath "${1:-.}")
cd "$(dirname "$0")/../.."
# shellcheck source=tests/deps.sh
. tests/deps.sh
umask 022

build=${CKPTFS_BUILD:-build}
tools/install-deps.sh
deps_apt dpkg-dev
[[ -f $build/build.ninja ]] || meson setup "$build" >&2
ninja --quiet -C "$build" product >&2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root/DEBIAN" "$work/debian"

# Nothing that is installed depends on the prefix, so whichever the build has becomes /usr.
meson install -C "$build" --quiet --no-rebuild --strip --destdir "$work/installed" >&2
program=$(find "$work/installed" -path '*/bin/ckptfs')
mv "${program%/bin/ckptfs}" "$root/usr"
mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
gzip -9n "$root"/usr/share/man/man1/*

read -r _ version _ < <("$root/usr/bin/ckptfs" --version)
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O root/usr/bin/ckptfs)
architecture=$(dpkg --print-architecture)
cat >"$root/DEBIAN/control" <<END
Package: ckptfs
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-ckptfs} <${DEBEMAIL:-root@localhost}>
Section: utils
Priority: optional
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${libraries#*=}, fuse3
Recommends: ca-certificates
Description: filesystem for checkpoints
 Keeps checkpoints of directories in S3, HDFS or a plain directory, stores
 only what changed, and mounts them through FUSE.
END

package=$output/ckptfs_${version}_$architecture.deb
mkdir -p "$output"
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
