#include "core/cache/backlog.h"

#include "core/cache/quota.h"
#include "core/cache/run.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#include <fcntl.h>

#define BATCH_SIZE (4 * CK_MIB)
#define BATCH_ITEMS 4096

/* A batch under this size waits a moment for company. */
#define SMALL_BATCH CK_MIB
#define LINGER (2 * CK_MILLISECOND)

struct batch {
	GHashTable *by_place;
	size_t count, size;
	struct ck_cache_item items[BATCH_ITEMS];
	uint8_t bytes[BATCH_SIZE];
};

struct ck_backlog {
	ck_disk *disk;
	atomic_bool busy; /* a task is writing; changes under the lock */

	pthread_mutex_t lock; /* guards the rest; the task reads `draining` without it */
	pthread_cond_t hurry, batch_written;
	struct batch *filling, *draining;
	uint64_t batches_written;
	unsigned waiters;
	bool stalled;
};

static guint hash_place(const void *key)
{
	return (guint)((const struct ck_place *)key)->checksum;
}

static gboolean same_place(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct ck_place)) == 0;
}

static struct batch *new_batch(void)
{
	struct batch *batch = g_new(struct batch, 1);

	batch->by_place = g_hash_table_new(hash_place, same_place);
	batch->count = batch->size = 0;
	return batch;
}

static void free_batch(struct batch *batch)
{
	g_hash_table_unref(batch->by_place);
	g_free(batch);
}

ck_backlog *ck_backlog_new(ck_disk *disk)
{
	ck_backlog *backlog = g_new0(ck_backlog, 1);

	backlog->disk = disk;
	pthread_mutex_init(&backlog->lock, NULL);
	pthread_cond_init(&backlog->hurry, NULL);
	pthread_cond_init(&backlog->batch_written, NULL);
	backlog->filling = new_batch();
	backlog->draining = new_batch();
	return backlog;
}

void ck_backlog_free(ck_backlog *backlog)
{
	free_batch(backlog->filling);
	free_batch(backlog->draining);
	g_free(backlog);
}

static bool write_runs(int fd, struct ck_cache_item *const *items, size_t count)
{
	struct ck_run run;

	for (size_t done = 0; done < count; done += run.count) {
		ck_run_gather(&run, items + done, count - done);
		ssize_t size = TEMP_FAILURE_RETRY(pwritev(fd, run.parts, run.count, run.offset));
		if (size == (ssize_t)run.size)
			continue;
		if (size >= 0)
			errno = ENOSPC;
		return false;
	}
	return true;
}

static bool write_home(struct ck_layout *layout, struct ck_cache_item *const *items, size_t count,
		       int64_t *growth, GError **error)
{
	struct stat before, after;
	CK_AUTO_FD int fd =
		ck_layout_open_home(layout, items[0]->place.home, O_WRONLY | O_CREAT, &before);
	bool written =
		(fd >= 0 && write_runs(fd, items, count)) || ck_fail_errno(error, "cannot write");

	if (fd >= 0 && fstat(fd, &after) == 0 && after.st_nlink)
		*growth += (int64_t)(ck_size_on_disk(&after) - ck_size_on_disk(&before));
	return written;
}

static bool write_batch(struct ck_layout *layout, struct batch *batch, GError **error)
{
	uint64_t claimed = batch->size;

	/* Prepared each time, because anyone may delete the directory at any moment. */
	if (!ck_layout_prepare(layout, error) || !ck_quota_claim(layout, &claimed, error))
		return false;

	g_autofree struct ck_cache_item **items = g_new(struct ck_cache_item *, batch->count);
	size_t count = 0;
	for (uint64_t room = claimed; count < batch->count; count++) {
		if (batch->items[count].place.size > room)
			break;
		items[count] = &batch->items[count];
		room -= items[count]->place.size;
	}
	ck_items_sort(items, count);

	int64_t growth = 0;
	bool written = true;
	for (size_t done = 0, same; written && done < count; done += same) {
		same = ck_items_together(items + done, count - done, CK_HOME_SIZE);
		written = write_home(layout, items + done, same, &growth, error);
	}
	return ck_quota_adjust(layout, growth - (int64_t)claimed, written ? error : NULL) &&
	       written;
}

/* Retires the batch that was written, and takes the next. False if there is none. */
static bool next_batch(ck_backlog *backlog)
{
	CK_LOCK(&backlog->lock);
	struct batch *spare = backlog->draining;

	backlog->batches_written += spare->count > 0;
	backlog->stalled = false;
	g_hash_table_remove_all(spare->by_place);
	spare->count = spare->size = 0;
	pthread_cond_broadcast(&backlog->batch_written);
	if (!backlog->filling->count) {
		backlog->busy = false;
		return false;
	}
	if (backlog->filling->size < SMALL_BATCH && !backlog->waiters)
		ck_clock_wait(&backlog->hurry, &backlog->lock, LINGER);
	backlog->draining = backlog->filling;
	backlog->filling = spare;
	pthread_cond_broadcast(&backlog->batch_written);
	return true;
}

static bool drain(void *task, GError **unused)
{
	ck_backlog *backlog = task;

	while (next_batch(backlog)) {
		g_autoptr(GError) error = NULL;
		if (ck_disk_is_usable(backlog->disk) &&
		    !write_batch(ck_disk_layout(backlog->disk), backlog->draining, &error))
			ck_disk_report(backlog->disk, error);
	}
	return true;
}

/* Needs the lock. After one wait in vain, nobody waits until the batch in hand is written. */
static bool await_drain(ck_backlog *backlog)
{
	if (backlog->stalled)
		return false;
	backlog->waiters++;
	pthread_cond_signal(&backlog->hurry);
	if (!ck_disk_wait(backlog->disk, &backlog->batch_written, &backlog->lock))
		backlog->stalled = true;
	backlog->waiters--;
	return !backlog->stalled;
}

static bool append(struct batch *batch, const struct ck_cache_item *item)
{
	if (batch->count == BATCH_ITEMS || item->place.size > BATCH_SIZE - batch->size)
		return false;

	struct ck_cache_item *copy = &batch->items[batch->count++];
	*copy = (struct ck_cache_item){.place = item->place, .bytes = batch->bytes + batch->size};
	memcpy(copy->bytes, item->bytes, item->place.size);
	batch->size += item->place.size;
	g_hash_table_insert(batch->by_place, &copy->place, copy->bytes);
	return true;
}

void ck_backlog_add(ck_backlog *backlog, struct ck_cache_item *const *items, size_t count)
{
	CK_LOCK(&backlog->lock);
	for (size_t i = 0; i < count; i++) {
		if (!items[i]->place.size || items[i]->place.size > BATCH_SIZE)
			continue;
		while (!append(backlog->filling, items[i])) {
			if (!await_drain(backlog))
				return;
		}
		if (!atomic_exchange(&backlog->busy, true))
			ck_disk_post(backlog->disk, drain, backlog);
	}
	if (backlog->filling->size >= SMALL_BATCH)
		pthread_cond_signal(&backlog->hurry);
}

void ck_backlog_find(ck_backlog *backlog, struct ck_cache_item *const *items, size_t count,
		     bool fill)
{
	if (!backlog->busy)
		return;

	CK_LOCK(&backlog->lock);
	for (size_t i = 0; i < count; i++) {
		const struct ck_place *place = &items[i]->place;
		const uint8_t *bytes = g_hash_table_lookup(backlog->filling->by_place, place);
		if (!bytes)
			bytes = g_hash_table_lookup(backlog->draining->by_place, place);
		if (bytes && fill)
			memcpy(items[i]->bytes, bytes, place->size);
		items[i]->found = bytes && (!fill || ck_item_is_intact(items[i]));
	}
}

void ck_backlog_flush(ck_backlog *backlog)
{
	CK_LOCK(&backlog->lock);
	uint64_t goal = backlog->batches_written + (backlog->draining->count > 0) +
			(backlog->filling->count > 0);

	while (backlog->batches_written < goal) {
		if (!ck_disk_is_usable(backlog->disk) || !await_drain(backlog))
			return;
	}
}
