/* Gives back a file or a directory without a mount. */
#pragma once
#include "core/ops/local.h"
#include "core/ops/progress.h"
#include "core/ops/repo.h"

struct ck_restore_options {
	const char *path; /* of the entry, for messages */
	const char *destination;
	/* Makes an existing destination equal to the entry, in place, removing what that lacks. */
	bool update;
	bool overwrite; /* replaces it in one step instead */
	bool sync;
	const char *const *cache_directories; /* these two refuse to remove them, or the store */
	struct ck_progress *progress;
};

struct ck_restore_report {
	_Atomic uint64_t bytes_written;
	uint64_t removed; /* names, by an update; a directory counts once */
	struct ck_losses losses;
};

/*
 * The destination must be absent, or an empty directory; a file goes into a directory under its
 * own name. All is written under a hidden name first, and appears only when it is complete.
 */
bool ck_restore(ck_repo *repo, ck_entry *entry, const struct ck_restore_options *options,
		struct ck_restore_report *report, GError **error);

/* Writes a regular file's bytes, in order. `path` is for messages. */
bool ck_cat(ck_repo *repo, const char *path, const ck_entry *entry, int fd, GError **error);

/* Refuses a partial checkpoint, and a file whose last write failed. */
bool ck_check_whole(const char *path, const ck_entry *entry, GError **error);
