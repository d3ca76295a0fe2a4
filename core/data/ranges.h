/* Turns many chunks into few requests, all sent at once. */
#pragma once
#include "core/data/blocks.h"
#include "core/data/data.h"

struct ck_stored {
	const struct ck_chunk *chunk;
	GBytes *bytes; /* as they lie in the pack */
	GError *error; /* else ENOENT or EBADMSG */
};

/*
 * Fills each of `wanted` (pointers to struct ck_stored, which it sorts). Fails only if the store
 * does. Without `blocks`, every byte comes from the store. With `apart`, chunks share no request,
 * so that one that is cut off takes no neighbour with it.
 */
bool ck_ranges_read(const struct ck_data *data, ck_blocks *blocks, GPtrArray *wanted, bool apart,
		    GError **error);
