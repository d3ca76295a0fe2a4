#!/bin/bash
# Builds ckptfs, checkpoints two real databases while they change, and restores them with cp.
# Needs only Debian 12, as root or with sudo. All that it saves is in a temporary directory.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/deps.sh
. tests/deps.sh

records=300000
checkpoints=5

step() {
	printf '\n== %s\n' "$*"
}

show() {
	echo "\$ $*"
	"$@"
}

# Prints "KEY VALUE" lines: all records in round 1, then changes to 1% and 0.5% more in each round.
changes() {
	awk -v round="$1" -v records=$records '
		function record(n) {
			printf "order-%08d {account:%d,session:%06x%06x%06x%06x,cents:%d,state:open}\n", n,
			       rand() * 1e9, rand() * 2^24, rand() * 2^24, rand() * 2^24, rand() * 2^24,
			       rand() * 1e6
		}
		BEGIN {
			srand(round)
			known = round == 1 ? 0 : records + (round - 2) * records / 200
			for (i = 0; i < known / 100; i++) record(int(rand() * known))
			for (i = known; i < records + (round - 1) * records / 200; i++) record(i)
		}'
}

# RocksDB adds new files and keeps the old ones.
checkpoint_rocksdb() {
	changes "$1" | sed 's/ / ==> /' | ldb --db=rocksdb --create_if_missing load --disable_wal
	ldb --db=rocksdb checkpoint --checkpoint_dir="rocksdb-$1" >/dev/null
	show ckptfs save "rocksdb-$1" "rocksdb/chk-$1"
}

# SQLite writes one whole file each time, with the changes scattered all over it.
checkpoint_sqlite() {
	changes "$1" | sqlite3 -separator ' ' orders.db \
		'CREATE TABLE IF NOT EXISTS orders (id PRIMARY KEY ON CONFLICT REPLACE, body) WITHOUT ROWID' \
		'.import /dev/stdin orders'
	mkdir "sqlite-$1"
	sqlite3 orders.db ".backup sqlite-$1/orders.db"
	show ckptfs save "sqlite-$1" "sqlite/chk-$1"
}

clean_up() {
	! mountpoint -q "$work/mnt" || ckptfs umount "$work/mnt"
	rm -rf --one-file-system "$work"
}

step "Installing packages and building"
tools/install-deps.sh
deps_apt rocksdb-tools sqlite3
[[ -f build/build.ninja ]] || meson setup build >/dev/null
ninja --quiet -C build
PATH=$PWD/build:$PATH

work=$(mktemp -d)
trap clean_up EXIT
cd "$work"
unset "${!CKPTFS_@}"
export CKPTFS_REPO=$work/repo CKPTFS_CACHE_DIR=$work/cache

step "Taking $checkpoints checkpoints of each database; 1% of the records change in between"
show ckptfs init
for database in rocksdb sqlite; do
	for round in $(seq $checkpoints); do
		"checkpoint_$database" "$round"
	done
done

step "Every checkpoint is complete, but only the changes were uploaded"
show ckptfs list

step "Restoring with cp, on a host that has nothing in its cache"
export CKPTFS_CACHE_DIR=$work/empty-cache
mkdir mnt
show ckptfs mount "$CKPTFS_REPO" mnt
show cp -a "$(ckptfs latest mnt/rocksdb)" restored-rocksdb
show cp -a "$(ckptfs latest mnt/sqlite)" restored-sqlite
show ckptfs umount mnt

step "Checking the copies"
show diff -r "rocksdb-$checkpoints" restored-rocksdb
show diff -r "sqlite-$checkpoints" restored-sqlite
show ldb --db=restored-rocksdb checkconsistency
show ldb --db=restored-rocksdb get order-00000042
show sqlite3 restored-sqlite/orders.db 'PRAGMA integrity_check'
step "Both databases are back, byte for byte"
