/*
 * Chunks on their way to one disk. A write to a file can hang and cannot be called off, so callers
 * copy their chunks into one buffer while the disk's thread writes out another. That also turns
 * thousands of small writes into a few large ones. Thread-safe.
 */
#pragma once
#include "core/cache/cache.h"
#include "core/cache/disk.h"

typedef struct ck_backlog ck_backlog;

ck_backlog *ck_backlog_new(ck_disk *disk);
/* The disk must have settled. */
void ck_backlog_free(ck_backlog *backlog);

/* Waits while both buffers are full. Drops the items if the disk does not keep up. */
void ck_backlog_add(ck_backlog *backlog, struct ck_cache_item *const *items, size_t count);
/* Sets `found` on the items that are still here, and fills them if asked to. */
void ck_backlog_find(ck_backlog *backlog, struct ck_cache_item *const *items, size_t count,
		     bool fill);
/* Waits until what was added so far is written. Gives up if the disk does not keep up. */
void ck_backlog_flush(ck_backlog *backlog);
