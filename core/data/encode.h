/* The work on a run of chunks, in the three steps that a stream schedules differently. */
#pragma once
#include "core/data/backoff.h"
#include "core/data/claim.h"
#include "core/format/pack.h"

typedef struct ck_encoding ck_encoding;

/* Consecutive chunks of a file, or one node of the tree. */
struct ck_run {
	enum ck_kind kind;
	const struct ck_span *chunks; /* must outlive the encoding */
	size_t count;
	uint32_t cut_before;	   /* the key of the cut, or 0 if there is none */
	struct ck_backoff *deltas; /* NULL tries none */
};

/* The costly step, for any thread: hashes, looks for duplicates, and compresses what is new. */
ck_encoding *ck_encode(ck_claim *claim, const struct ck_run *run, GError **error);
/* Packs what is new. Done in a file's order, it puts the file in one piece in packs and cache. */
bool ck_encoding_send(ck_encoding *encoding, GError **error);
/* After that: fills the cache, and tells the claim. */
void ck_encoding_keep(ck_encoding *encoding);
const struct ck_id *ck_encoding_id(const ck_encoding *encoding, size_t chunk);
void ck_encoding_free(ck_encoding *encoding);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_encoding, ck_encoding_free)

/* All three steps for one directory node or chunk list. */
bool ck_encode_node(ck_claim *claim, GBytes *node, struct ck_id *id, GError **error);
