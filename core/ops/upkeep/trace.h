/* Following damage from chunks up to the files and checkpoints that it reaches. */
#pragma once
#include "core/ops/upkeep/inspect.h"

struct ck_trace {
	GHashTable *flaws;
	GArray *packs;		/* if set, gets the ids of all that the walk needed */
	GPtrArray *damage;	/* if set, gets a struct ck_damage for each path affected */
	GArray *lost[CK_KINDS]; /* if set, get a copy of each chunk that is indexed but unreadable
				 */
	uint64_t checkpoints, files;
};

GPtrArray *ck_damages_new(void);
/* Walks options->path under `root`, and for "" the trash too. */
bool ck_trace(ck_repo *repo, const struct ck_id *root, const struct ck_verify_options *options,
	      struct ck_trace *trace, GError **error);
