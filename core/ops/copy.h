/* Copies checkpoints to another repository, sending only what that lacks. */
#pragma once
#include "core/ops/progress.h"
#include "core/ops/repo.h"

struct ck_copy_report {
	uint64_t copied, present; /* checkpoints */
	uint64_t files, bytes;	  /* of what was copied */
};

/*
 * Copies the checkpoint at `path`, or each one beneath it, to the same path in `to`, with the time
 * and duration of its seal. Each appears whole, and one that is there already is passed over, so a
 * rerun resumes. The files that a Flink checkpoint shares with its siblings go first. Adds to
 * `report`.
 */
bool ck_copy(ck_repo *from, ck_repo *to, const char *path, struct ck_progress *progress,
	     struct ck_copy_report *report, GError **error);
