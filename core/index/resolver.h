/*
 * Finds the copy of a chunk that counts: the shallowest that can be decoded. It remembers its
 * answers, so make a new one after the log has moved on. For one thread.
 */
#pragma once
#include "core/index/index.h"

typedef struct ck_resolver ck_resolver;

enum ck_packs_wanted {
	CK_LIVE_PACKS,
	CK_RETIRED_PACKS_TOO, /* until they are deleted; nothing may come to rely on them */
};

ck_resolver *ck_resolver_new(ck_index *index, ck_log *log, enum ck_packs_wanted wanted);
void ck_resolver_free(ck_resolver *resolver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_resolver, ck_resolver_free)

/* NULL if there is none. Each base of a result resolves too, to a lower depth. */
const struct ck_chunk *ck_resolver_find(ck_resolver *resolver, const struct ck_id *id);
/* Adds the packs that decoding `chunk` reads, less those of chunks that an earlier call added. */
void ck_resolver_add_packs(ck_resolver *resolver, const struct ck_chunk *chunk, GArray *packs);
/* Bounds memory during a long walk. Earlier results must no longer be in use. */
void ck_resolver_shed(ck_resolver *resolver);
