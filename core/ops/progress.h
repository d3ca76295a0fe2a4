/* Shared between long work and whoever watches it. Every function that takes one accepts NULL. */
#pragma once
#include "core/util/error.h"

#include <stdatomic.h>

struct ck_progress {
	_Atomic uint64_t bytes, total_bytes; /* a total is 0 while it is not known */
	_Atomic uint64_t files, total_files;
	atomic_bool cancelled; /* may be set from a signal handler */
};

static inline void ck_progress_add(struct ck_progress *progress, uint64_t files, uint64_t bytes)
{
	if (progress) {
		progress->files += files;
		progress->bytes += bytes;
	}
}

static inline void ck_progress_expect(struct ck_progress *progress, uint64_t files, uint64_t bytes)
{
	if (progress) {
		progress->total_files += files;
		progress->total_bytes += bytes;
	}
}

static inline bool ck_progress_check(struct ck_progress *progress, GError **error)
{
	return !progress || !progress->cancelled || ck_fail(error, ECANCELED, "interrupted");
}
