/* Keeping checkpoints in the local cache, and telling how much of them is there. */
#pragma once
#include "core/ops/progress.h"
#include "core/ops/repo.h"

/*
 * Has the cache evict the committed checkpoint at `path` after its older siblings. It looks at a
 * few thousand chunks, spread evenly. This is only advice, so a failure is not reported.
 */
void ck_warm_favour(ck_repo *repo, const char *path);

/* Fetches what the cache lacks of a file or a directory. For Flink, its shared files too. */
bool ck_warm(ck_repo *repo, const char *path, ck_entry *entry, struct ck_progress *progress,
	     GError **error);

/*
 * Adds the size of its data, without holes, to *total, and what each cache directory has of that
 * to local[], which has ck_cache_disk_count() elements.
 */
bool ck_warm_measure(ck_repo *repo, const char *path, ck_entry *entry, uint64_t *total,
		     uint64_t *local, GError **error);
