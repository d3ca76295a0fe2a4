#!/bin/sh
# What mount(8) runs for an fstab line of type fuse.ckptfs.
#
# usage: mount.fuse.ckptfs REPO DIR [-sfnv] [-o OPTIONS] [-t TYPE]
set -eu
repo=${1:?usage: mount -t fuse.ckptfs REPO DIR} directory=${2:?no mount point} options=defaults
shift 2
while getopts sfnvo:t: flag; do
	case $flag in
	f) exit 0 ;; # a fake mount
	o) options=$options,$OPTARG ;;
	n | s | t | v) ;;
	*) exit 1 ;;
	esac
done
here=$(dirname "$(readlink -f "$0")")
"$here/../bin/ckptfs" mount -o "$options" -- "$repo" "$directory" || exit 32
