/* Chunks by id, from the cache or the store. The reader's lower half, without its memory. */
#pragma once
#include "core/data/blocks.h"
#include "core/data/data.h"

struct ck_load {
	struct ck_id id;
	GBytes *bytes; /* both calls pass over loads that have this set */
};

/* Returns how many bytes it found. Sends no request. */
uint64_t ck_load_from_cache(const struct ck_data *data, struct ck_load *loads, size_t count);
/* Fills the cache too. Follows compaction, and the log, if a chunk is not where it was. */
bool ck_load_from_store(const struct ck_data *data, ck_blocks *blocks, struct ck_load *loads,
			size_t count, GError **error);
/* Where in the cache to look first. False if the index lacks the chunk. */
bool ck_load_place(const struct ck_data *data, const struct ck_id *id, struct ck_place *place);
/* The first that has no bytes, or NULL. */
const struct ck_load *ck_loads_missing(const struct ck_load *loads, size_t count);
void ck_loads_clear(struct ck_load *loads, size_t count);
