/* Which checkpoints there are. Directories that hold none are never loaded. */
#pragma once
#include "core/ops/repo.h"

struct ck_checkpoint {
	char *path; /* in the trash, where it was */
	ck_entry *entry;
};

/* As ck_txn_find(), with a message that names the whole path. */
ck_entry *ck_history_find(ck_repo *repo, const char *path, GError **error);

/*
 * Every sealed or partial checkpoint at or beneath `path`, oldest first, as struct ck_checkpoint.
 * If `unsealed` is not NULL, it gets the topmost directories that are no checkpoint and hold none.
 */
GPtrArray *ck_history_list(ck_repo *repo, const char *path, GPtrArray **unsealed, GError **error);
/* The deleted checkpoints that were at or beneath `path`, in the order of their deletion. */
GPtrArray *ck_history_trash(ck_repo *repo, const char *path, GError **error);

/*
 * The path of the newest sealed child of `directory`. ENOENT if there is none. Unless
 * `sealed_only`, ESTALE if a sibling is newer but is partial, or was never sealed and does not
 * have a temporary name.
 */
char *ck_history_latest(ck_repo *repo, const char *directory, bool sealed_only, GError **error);

/* The directory `shared` beside a checkpoint, if Flink keeps files of it there; else NULL. */
ck_entry *ck_flink_shared(ck_repo *repo, const char *path, const ck_entry *checkpoint,
			  char **shared_path);
