#include "core/cache/prefetch.h"

#include "core/util/scope.h"

#include <fcntl.h>
#include <sys/sendfile.h>

#define STRETCH_SIZE (2 * CK_MIB)
#define MOST_QUEUED 4096

struct stretch {
	uint64_t home;
	off_t start, end;
};

struct ck_prefetcher {
	ck_disk *disk;
	ck_handles *handles;
	pthread_mutex_t lock; /* guards the rest */
	GQueue stretches;
	bool busy;
};

ck_prefetcher *ck_prefetcher_new(ck_disk *disk, ck_handles *handles)
{
	ck_prefetcher *prefetcher = g_new(ck_prefetcher, 1);

	*prefetcher = (ck_prefetcher){.disk = disk, .handles = handles};
	pthread_mutex_init(&prefetcher->lock, NULL);
	return prefetcher;
}

void ck_prefetcher_cancel(ck_prefetcher *prefetcher)
{
	CK_LOCK(&prefetcher->lock);
	g_queue_clear_full(&prefetcher->stretches, g_free);
}

void ck_prefetcher_free(ck_prefetcher *prefetcher)
{
	ck_prefetcher_cancel(prefetcher);
	g_free(prefetcher);
}

static struct stretch *next_stretch(ck_prefetcher *prefetcher)
{
	CK_LOCK(&prefetcher->lock);
	prefetcher->busy = prefetcher->stretches.length > 0;
	return g_queue_pop_head(&prefetcher->stretches);
}

/*
 * Sending to /dev/null waits for the pages without copying them, so hints cannot pile up in the
 * device's queue, ahead of the reads that somebody is waiting for. Where the kernel's read-ahead is
 * off, the advice keeps the requests large.
 */
static void load(ck_prefetcher *prefetcher, struct stretch *stretch, int sink)
{
	off_t size;
	g_autoptr(ck_handle) handle = ck_handles_get(prefetcher->handles, stretch->home, &size);

	if (!handle || handle->in_memory)
		return;
	if (handle->striped)
		posix_fadvise(handle->fd, stretch->start, stretch->end - stretch->start,
			      POSIX_FADV_WILLNEED);
	sendfile(sink, handle->fd, &stretch->start, stretch->end - stretch->start);
}

static bool work(void *task, GError **error)
{
	CK_AUTO_FD int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
	ck_prefetcher *prefetcher = task;

	for (struct stretch *stretch; (stretch = next_stretch(prefetcher)); g_free(stretch)) {
		if (sink >= 0 && ck_disk_is_usable(prefetcher->disk))
			load(prefetcher, stretch, sink);
	}
	return true;
}

void ck_prefetcher_add(ck_prefetcher *prefetcher, const struct ck_place *place)
{
	struct stretch stretch = {place->home, place->offset, (off_t)place->offset + place->size};

	CK_LOCK(&prefetcher->lock);
	struct stretch *last = g_queue_peek_tail(&prefetcher->stretches);
	if (last && last->home == stretch.home && last->end == stretch.start &&
	    last->end - last->start < (off_t)STRETCH_SIZE) {
		last->end = stretch.end;
		return;
	}
	if (prefetcher->stretches.length < MOST_QUEUED)
		g_queue_push_tail(&prefetcher->stretches, g_memdup2(&stretch, sizeof(stretch)));
	if (!prefetcher->busy)
		ck_disk_post(prefetcher->disk, work, prefetcher);
	prefetcher->busy = true;
}
