#!/bin/sh
# Saves a directory, thins out its history, frees the space and checks a sample of the data.
# The repository comes from CKPTFS_REPO or the config file.
#
# usage: nightly-backup.sh SOURCE DIR
set -eu
source=${1:?usage: nightly-backup.sh SOURCE DIR} directory=${2:?usage: nightly-backup.sh SOURCE DIR}

# If the save fails, the script ends here, and nothing is forgotten.
ckptfs save "$source" "$directory/$(date -u +%Y-%m-%dT%H%M%S.%3NZ)"
ckptfs forget "$directory" --keep-last 3 --keep-daily 7 --keep-weekly 4 --keep-monthly 12
ckptfs compact
ckptfs verify "$directory" --read-data=5%
