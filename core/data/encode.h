/* The work on a run of chunks, in the three steps that a stream schedules differently. */
#pragma once
#include "core/data/claim.h"
#include "core/data/delta.h"

typedef struct ck_encoding ck_encoding;

/*
 * The costly step, for any thread: hashes, looks for duplicates, and compresses what is new.
 * `chunks` must outlive the encoding. Without `deltas`, none is tried.
 */
ck_encoding *ck_encode(ck_claim *claim, enum ck_kind kind, const struct ck_span *chunks,
		       size_t count, struct ck_backoff *deltas, GError **error);
/* Packs what is new. Done in a file's order, it puts the file in one piece in packs and cache. */
bool ck_encoding_send(ck_encoding *encoding, GError **error);
/* After that: fills the cache, and tells the claim. */
void ck_encoding_keep(ck_encoding *encoding);
const struct ck_id *ck_encoding_id(const ck_encoding *encoding, size_t chunk);
void ck_encoding_free(ck_encoding *encoding);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_encoding, ck_encoding_free)

/* All three steps for one directory node or chunk list. */
bool ck_encode_node(ck_claim *claim, GBytes *node, struct ck_id *id, GError **error);
