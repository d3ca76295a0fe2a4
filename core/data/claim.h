/*
 * All that one unpublished piece of work relies on: a save, or one file of a mount between two
 * commits. Compaction may drop a chunk that no commit reaches yet, so the commit that publishes
 * the work checks its claim and stores again what went. Thread-safe.
 */
#pragma once
#include "core/format/content.h"

typedef struct ck_writer ck_writer;
typedef struct ck_claim ck_claim;

ck_claim *ck_claim_new(ck_writer *writer);
ck_claim *ck_claim_ref(ck_claim *claim);
void ck_claim_unref(ck_claim *claim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_claim, ck_claim_unref)

struct ck_claim_counters {
	uint64_t processed; /* plain bytes of file data */
	uint64_t uploaded;  /* stored bytes of new chunks */
};

/* When it was made; wall clock. */
int64_t ck_claim_birth(const ck_claim *claim);
struct ck_claim_counters ck_claim_counters(ck_claim *claim);

/*
 * Relies on content that was in the tree when the log's head had `epoch`. Read the epoch before
 * the entry. This costs nothing unless a compaction has passed since.
 */
void ck_claim_trust(ck_claim *claim, const struct ck_content *content, uint64_t epoch);
/*
 * Relies on content remembered from elsewhere, if the repository still has all of it; false if
 * not, or if that cannot be told. *proof (NULL at first) is replaced with bytes that make the next
 * check of the same content, in any process, take a few lookups instead of one for each chunk.
 */
bool ck_claim_adopt(ck_claim *claim, const struct ck_content *content, GBytes **proof);
