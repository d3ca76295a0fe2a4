/* Makes a checkpoint of local files or of a stream, whole or not at all. */
#pragma once
#include "core/ops/progress.h"
#include "core/ops/repo.h"

struct ck_save_options {
	const char *name; /* of the checkpoint, which must not exist */

	/* The source: `command`, else `path`, else the standard input. */
	const char *const *command; /* NULL-terminated; its output counts only if it exits 0 */
	const char *path;	    /* a directory's contents, a file, a pipe or a device */
	const char *file_name;	    /* in the checkpoint; a stream needs one */
	mode_t stream_mode;

	const char *const *excludes;	      /* see exclude.h */
	const char *const *cache_directories; /* left out, as the repository is */
	bool reread;
	bool dry_run;
	/* Optional. Told, from any thread, of each file that is read, or in a dry run would be. */
	void (*reading)(const char *path, uint64_t size, void *context);
	void *context;
	struct ck_progress *progress;
};

struct ck_save_report {
	uint64_t files, bytes;
	uint64_t files_read, bytes_read;
	struct ck_seal seal; /* unless it was a dry run */
};

bool ck_save(ck_repo *repo, const struct ck_save_options *options, struct ck_save_report *report,
	     GError **error);
