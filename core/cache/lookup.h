/*
 * Finds chunks in the homes of one disk. What the kernel has in memory goes straight to the
 * caller's buffers, on the caller's thread; only a read that would wait goes through the disk's
 * threads. The items are sorted and share a home. Thread-safe.
 */
#pragma once
#include "core/cache/cache.h"
#include "core/cache/handles.h"

void ck_lookup_read(ck_disk *disk, ck_handles *handles, struct ck_cache_item *const *items,
		    size_t count);
void ck_lookup_probe(ck_disk *disk, ck_handles *handles, struct ck_cache_item *const *items,
		     size_t count);
