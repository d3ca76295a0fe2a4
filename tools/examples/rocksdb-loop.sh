#!/bin/sh
# Checkpoints a RocksDB database after each batch of work, and keeps the last three checkpoints.
# COMMAND does one batch, and the loop ends when it fails. `ldb` needs the database to be closed;
# a program that keeps it open calls Checkpoint::CreateCheckpoint in its place.
#
# usage: rocksdb-loop.sh DATABASE DIR COMMAND...
set -eu
database=${1:?usage: rocksdb-loop.sh DATABASE DIR COMMAND...} directory=${2:?no DIR}
: "${3:?no COMMAND}"
shift 2

# On the database's own filesystem a checkpoint is hard links, and ckptfs reads only the new files.
staging=$(mktemp -d "${database%/}.checkpoint.XXXXXX")
trap 'rm -rf "$staging"' EXIT

while "$@"; do
	ldb --db="$database" checkpoint --checkpoint_dir="$staging/next" >/dev/null
	ckptfs save "$staging/next" "$directory/chk-$(date +%s%3N)"
	rm -r "$staging/next"
	ckptfs forget --quiet "$directory" --keep-last 3
done
