/*
 * Choosing what to store a chunk as a delta of.
 *
 * The bytes before a cut are what made it one, so their hash names that cut in every version of a
 * file, whatever the file is called. The index knows which chunk last began and which last ended
 * at each cut. Between two cuts that it knows, new chunks are matched with the old ones that lay
 * between the same two.
 */
#pragma once
#include "core/index/resolver.h"

struct ck_bases {
	struct ck_chunk chunks[CK_BASES_MAX];
	size_t count;
	bool anchor;
};

/* The key of the cut after `chunk`, or 0 if it is too small for a delta to pay. */
uint32_t ck_cut_after(struct ck_span chunk);
/* Stands in for the cut before a file's first chunk. */
uint32_t ck_cut_at_start(struct ck_span chunk);

/* For consecutive new chunks, with their keys and sizes set. */
void ck_delta_choose(ck_index *index, ck_resolver *resolver, const struct ck_chunk *const *run,
		     size_t count, struct ck_bases *chosen);
/* Records in `chunk` that it was encoded against `bases`. */
void ck_delta_adopt(struct ck_chunk *chunk, const struct ck_bases *bases);
