/* Storing chunks again, in new packs. They keep their homes, so every cache stays warm. */
#pragma once
#include "core/data/outbox.h"
#include "core/ops/progress.h"
#include "core/ops/repo.h"

enum ck_rewrite_mode {
	CK_REWRITE_COPY,    /* as they are stored, once they have been verified */
	CK_REWRITE_FLATTEN, /* whole, from the cache if it has them */
	CK_REWRITE_SALVAGE, /* as they are, else whole from the cache, else not at all */
	CK_REWRITE_HEAL,    /* whole, from the cache or a retired pack, else not at all */
};

struct ck_rewrite_counters {
	uint64_t bytes_read;
	uint64_t healed; /* lost, and stored again */
};

typedef struct ck_rewrite ck_rewrite;

/* `tasks` pieces of a few MiB are under way at once. */
ck_rewrite *ck_rewrite_new(ck_repo *repo, enum ck_rewrite_mode mode, unsigned tasks,
			   struct ck_progress *progress);
void ck_rewrite_free(ck_rewrite *rewrite);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_rewrite, ck_rewrite_free)

/* From one thread. Errors show in ck_rewrite_finish(): ENOENT if a pack has gone meanwhile. */
void ck_rewrite_add(ck_rewrite *rewrite, enum ck_kind kind, const struct ck_chunk *copy);
/* Waits until the new packs are in the store. */
bool ck_rewrite_finish(ck_rewrite *rewrite, GError **error);
/* From a proposal's `build`. */
bool ck_rewrite_load(ck_rewrite *rewrite, struct ck_commit *commit, GError **error);
struct ck_rewrite_counters ck_rewrite_counters(const ck_rewrite *rewrite);
