/* Items that lie side by side in one home, and so can share a system call. */
#pragma once
#include "core/cache/cache.h"
#include "core/format/checksum.h"

#include <sys/uio.h>

/* Small enough to be checked while it is in the CPU's cache, and for any sound disk to be quick. */
#define CK_RUN_SIZE (512 * CK_KIB)
#define CK_RUN_ITEMS 256

struct ck_run {
	off_t offset;
	size_t size;
	int count;
	struct iovec parts[CK_RUN_ITEMS];
};

/* Orders pointers to items by home and offset. */
void ck_items_sort(struct ck_cache_item **items, size_t count);
/* How many of the sorted items start in the same `part` bytes of a home as the first. */
size_t ck_items_together(struct ck_cache_item *const *items, size_t count, size_t part);
/* Takes at least one of the sorted items, which share a home. */
void ck_run_gather(struct ck_run *run, struct ck_cache_item *const *items, size_t count);

static inline bool ck_item_is_intact(const struct ck_cache_item *item)
{
	return ck_checksum(item->bytes, item->place.size) == item->place.checksum;
}
