#include "core/cache/run.h"

#include <stdlib.h>

static int by_place(const void *left, const void *right)
{
	const struct ck_place *a = &(*(struct ck_cache_item *const *)left)->place;
	const struct ck_place *b = &(*(struct ck_cache_item *const *)right)->place;

	if (a->home != b->home)
		return a->home < b->home ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

void ck_items_sort(struct ck_cache_item **items, size_t count)
{
	if (count > 1)
		qsort(items, count, sizeof(struct ck_cache_item *), by_place);
}

size_t ck_items_together(struct ck_cache_item *const *items, size_t count, size_t part)
{
	size_t same = 1;

	while (same < count && items[same]->place.home == items[0]->place.home &&
	       items[same]->place.offset / part == items[0]->place.offset / part)
		same++;
	return same;
}

void ck_run_gather(struct ck_run *run, struct ck_cache_item *const *items, size_t count)
{
	run->offset = items[0]->place.offset;
	run->size = 0;
	run->count = 0;
	for (size_t i = 0; i < MIN(count, CK_RUN_ITEMS) && run->size < CK_RUN_SIZE; i++) {
		if (items[i]->place.offset != run->offset + run->size)
			break;
		run->parts[run->count++] = (struct iovec){items[i]->bytes, items[i]->place.size};
		run->size += items[i]->place.size;
	}
}
