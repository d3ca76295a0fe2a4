/*
 * Remembers what sources held, so that one that provably has not changed need not be read again.
 * Notes live in two generations, and those that go unused for a whole one are dropped.
 * Thread-safe.
 */
#pragma once
#include "core/data/claim.h"
#include "core/index/kv.h"

typedef struct ck_stat_cache ck_stat_cache;

/* Which source it is, and all that must be the same for its content to be. */
struct ck_stamp {
	uint64_t source[2];
	int64_t version[7];
};

struct ck_note {
	struct ck_content content;
	bool has_xattrs;
};

ck_stat_cache *ck_stat_cache_open(ck_kv *kv);
void ck_stat_cache_close(ck_stat_cache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_stat_cache, ck_stat_cache_close)

void ck_stat_cache_clear(ck_kv *kv);

/* True if there is a note, and the repository has its content, on which `claim` now relies. */
bool ck_stat_cache_recall(ck_stat_cache *cache, const struct ck_stamp *stamp, ck_claim *claim,
			  struct ck_note *note);
/* The content need not be committed yet, or ever. */
void ck_stat_cache_remember(ck_stat_cache *cache, const struct ck_stamp *stamp,
			    const struct ck_note *note);
