#include "core/cache/lookup.h"

#include "core/cache/run.h"

#include <unistd.h>

/* A read on the disk's thread has a buffer of its own, since the caller may give up and leave. */
struct slow_read {
	struct ck_handle *handle;
	off_t offset;
	ssize_t size;
	uint8_t bytes[];
};

static void free_slow_read(void *task)
{
	ck_handle_unref(((struct slow_read *)task)->handle);
	g_free(task);
}

static bool run_slow_read(void *task, GError **error)
{
	struct slow_read *read = task;

	read->size = ck_io_read(read->handle->fd, read->bytes, read->size, read->offset);
	return read->size >= 0 || ck_fail_errno(error, "cannot read");
}

static bool read_slowly(ck_disk *disk, struct ck_handle *handle, const struct ck_run *run)
{
	struct slow_read *read = g_malloc(sizeof(*read) + run->size);

	*read = (struct slow_read){ck_handle_ref(handle), run->offset, (ssize_t)run->size};
	if (!ck_disk_call(disk, run_slow_read, read, free_slow_read, NULL))
		return false;

	bool whole = read->size == (ssize_t)run->size;
	const uint8_t *from = read->bytes;
	for (int i = 0; whole && i < run->count; from += run->parts[i++].iov_len)
		memcpy(run->parts[i].iov_base, from, run->parts[i].iov_len);
	free_slow_read(read);
	return whole;
}

static bool read_run(ck_disk *disk, struct ck_handle *handle, const struct ck_run *run)
{
	int flags = handle->in_memory ? 0 : RWF_NOWAIT;

	return preadv2(handle->fd, run->parts, run->count, run->offset, flags) ==
		       (ssize_t)run->size ||
	       read_slowly(disk, handle, run);
}

static off_t end_of(const struct ck_cache_item *item)
{
	return (off_t)item->place.offset + item->place.size;
}

/* Returns the size of what it found. */
static uint64_t read_items(ck_disk *disk, struct ck_handle *handle, off_t file_size,
			   struct ck_cache_item *const *items, size_t count)
{
	uint64_t found = 0;
	struct ck_run run;

	while (count && end_of(items[count - 1]) > file_size)
		count--;
	for (size_t done = 0; done < count; done += run.count) {
		ck_run_gather(&run, items + done, count - done);
		if (!read_run(disk, handle, &run))
			continue;
		for (size_t i = done; i < done + run.count; i++) {
			items[i]->found = ck_item_is_intact(items[i]);
			found += items[i]->found ? items[i]->place.size : 0;
		}
	}
	return found;
}

void ck_lookup_read(ck_disk *disk, ck_handles *handles, struct ck_cache_item *const *items,
		    size_t count)
{
	off_t size;
	g_autoptr(ck_handle) handle = ck_handles_get(handles, items[0]->place.home, &size);
	uint64_t found = handle ? read_items(disk, handle, size, items, count) : 0;

	if (found)
		ck_handle_note_use(handle, found);
}

static bool map_extents(void *task, GError **error)
{
	struct ck_handle *handle = task;
	GArray *extents = g_array_new(false, false, sizeof(struct ck_data_range));
	struct ck_data_range extent = {0};
	uint64_t total = 0;
	struct stat status;

	while ((extent.start = lseek(handle->fd, extent.end, SEEK_DATA)) >= 0 &&
	       (extent.end = lseek(handle->fd, extent.start, SEEK_HOLE)) > extent.start) {
		g_array_append_val(extents, extent);
		total += extent.end - extent.start;
	}
	/* A filesystem that cannot find holes calls them data, and claims more than it stores. */
	if (fstat(handle->fd, &status) != 0 || total > ck_size_on_disk(&status))
		g_array_set_size(extents, 0);
	if (!atomic_compare_exchange_strong(&handle->extents, &(GArray *){NULL}, extents))
		g_array_unref(extents);
	return true;
}

static int compare_with_extent(const void *item, const void *member)
{
	const struct ck_data_range *extent = member;

	if (((const struct ck_cache_item *)item)->place.offset < extent->start)
		return -1;
	return end_of(item) > extent->end;
}

/*
 * Neighbours may have filled the blocks at a chunk's edges, but a block that lies wholly inside it
 * holds data only if the chunk was written.
 */
static bool is_surely_written(ck_disk *disk, struct ck_handle *handle,
			      const struct ck_cache_item *item)
{
	if (item->place.size < 2 * handle->block_size)
		return false;
	if (!handle->extents) {
		if (!ck_disk_call(disk, map_extents, ck_handle_ref(handle),
				  (GDestroyNotify)ck_handle_unref, NULL))
			return false;
		ck_handle_unref(handle);
	}

	GArray *extents = handle->extents;
	return extents->len && bsearch(item, extents->data, extents->len,
				       sizeof(struct ck_data_range), compare_with_extent);
}

static bool verify(ck_disk *disk, struct ck_handle *handle, off_t file_size,
		   const struct ck_place *place)
{
	g_autofree uint8_t *bytes = g_malloc(place->size);
	struct ck_cache_item item = {.place = *place, .bytes = bytes};

	return read_items(disk, handle, file_size, &(struct ck_cache_item *){&item}, 1) > 0;
}

void ck_lookup_probe(ck_disk *disk, ck_handles *handles, struct ck_cache_item *const *items,
		     size_t count)
{
	off_t size;
	g_autoptr(ck_handle) handle = ck_handles_get(handles, items[0]->place.home, &size);

	for (size_t i = 0; handle && i < count; i++) {
		items[i]->found =
			end_of(items[i]) <= size && (is_surely_written(disk, handle, items[i]) ||
						     verify(disk, handle, size, &items[i]->place));
		if (items[i]->found)
			ck_handle_note_use(handle, 0);
	}
}
