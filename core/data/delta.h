/* Choosing what to store a chunk as a delta of, and when not to bother. */
#pragma once
#include "core/index/resolver.h"

#include <stdatomic.h>

/* Tries something less and less often while it keeps failing. Thread-safe; starts as zeros. */
struct ck_backoff {
	atomic_uint failures;
	atomic_uint skipped;
};

bool ck_backoff_allows(struct ck_backoff *backoff);
void ck_backoff_report(struct ck_backoff *backoff, bool paid_off);

struct ck_bases {
	struct ck_chunk chunks[CK_BASES_MAX];
	size_t count;
	bool anchor;
};

/* Sets the chunk's similarity keys, unless it is too small for a delta to pay. */
void ck_delta_set_keys(struct ck_chunk *chunk, struct ck_span plain);
struct ck_bases ck_delta_choose(ck_index *index, ck_resolver *resolver,
				const struct ck_chunk *chunk);
/* Records in `chunk` that it was encoded against `bases`. */
void ck_delta_adopt(struct ck_chunk *chunk, const struct ck_bases *bases);
