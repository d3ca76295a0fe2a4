#include "core/cache/handles.h"

#include "core/util/clock.h"
#include "core/util/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#define MOST_OPEN 64

/* Opening a home again renews its time of use, and finds a filesystem that was mounted over it. */
#define LIFETIME CK_MINUTE

struct entry {
	struct ck_handle handle;
	ck_disk *disk;
	uint64_t home;
	unsigned generation;
	int64_t opened_at;
	uint64_t size_on_disk;
	atomic_uint references;
	atomic_bool touched, reused;
	_Atomic uint64_t bytes_read;
};

struct ck_handles {
	ck_disk *disk;
	bool striped;
	pthread_mutex_t lock;
	GQueue entries; /* guarded by the lock; the last used first */
};

ck_handles *ck_handles_new(ck_disk *disk, bool striped)
{
	ck_handles *handles = g_new0(ck_handles, 1);

	handles->disk = disk;
	handles->striped = striped;
	pthread_mutex_init(&handles->lock, NULL);
	return handles;
}

static void free_entry(void *data)
{
	struct entry *entry = data;

	if (entry->handle.extents)
		g_array_unref(entry->handle.extents);
	ck_close_fd(&entry->handle.fd);
	g_free(entry);
}

void ck_handles_free(ck_handles *handles)
{
	g_queue_clear_full(&handles->entries, free_entry);
	g_free(handles);
}

static bool close_entry(void *entry, GError **error)
{
	free_entry(entry);
	return true;
}

struct ck_handle *ck_handle_ref(struct ck_handle *handle)
{
	((struct entry *)handle)->references++;
	return handle;
}

void ck_handle_unref(struct ck_handle *handle)
{
	struct entry *entry = (struct entry *)handle;

	if (--entry->references == 0)
		ck_disk_post(entry->disk, close_entry, entry);
}

/* Succeeds without a descriptor if the home is not cached. */
static bool open_entry(void *task, GError **error)
{
	struct entry *entry = task;
	struct ck_handle *handle = &entry->handle;
	struct statfs filesystem;
	struct stat status;

	handle->fd =
		ck_layout_open_home(ck_disk_layout(entry->disk), entry->home, O_RDONLY, &status);
	if (handle->fd < 0)
		return errno == ENOENT || ck_fail_errno(error, "cannot open a file");
	handle->in_memory =
		fstatfs(handle->fd, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC;
	/* The kernel's read-ahead would fill memory with the holes between the stripes. */
	if (handle->striped)
		posix_fadvise(handle->fd, 0, 0, POSIX_FADV_RANDOM);
	handle->block_size = status.st_blksize;
	entry->size_on_disk = ck_size_on_disk(&status);
	entry->reused = status.st_mode & CK_HOME_REUSED;
	return true;
}

/* Takes a home out of the queue, with the queue's reference. Needs the lock. */
static struct entry *take(ck_handles *handles, uint64_t home)
{
	for (GList *link = handles->entries.head; link; link = link->next) {
		struct entry *entry = link->data;
		if (entry->home == home) {
			g_queue_delete_link(&handles->entries, link);
			return entry;
		}
	}
	return NULL;
}

static struct ck_handle *look_up(ck_handles *handles, uint64_t home)
{
	CK_LOCK(&handles->lock);
	struct entry *entry = take(handles, home);

	if (!entry)
		return NULL;
	g_queue_push_head(&handles->entries, entry);
	return ck_handle_ref(&entry->handle);
}

/* Puts a new entry, or none, in the place of the one that a home has. */
static void replace(ck_handles *handles, uint64_t home, struct entry *entry)
{
	CK_LOCK(&handles->lock);
	struct entry *old = take(handles, home);

	if (entry)
		g_queue_push_head(&handles->entries, ck_handle_ref(&entry->handle));
	if (handles->entries.length > MOST_OPEN)
		old = g_queue_pop_tail(&handles->entries);
	if (old)
		ck_handle_unref(&old->handle);
}

static struct ck_handle *reopen(ck_handles *handles, uint64_t home)
{
	struct entry *entry = g_new(struct entry, 1);

	*entry = (struct entry){
		.handle.fd = -1,
		.disk = handles->disk,
		.handle.striped = handles->striped,
		.home = home,
		.generation = ck_disk_generation(handles->disk),
		.opened_at = ck_clock_steady(),
		.references = 1,
	};
	if (!ck_disk_call(handles->disk, open_entry, entry, free_entry, NULL))
		entry = NULL;
	else if (entry->handle.fd < 0)
		g_clear_pointer(&entry, free_entry);
	replace(handles, home, entry);
	return (struct ck_handle *)entry;
}

/* False once another process has evicted the file. Asks only the kernel's memory. */
static bool is_current(const struct ck_handle *handle, off_t *size)
{
	const struct entry *entry = (const struct entry *)handle;
	struct statx status;

	if (entry->generation != ck_disk_generation(entry->disk) ||
	    ck_clock_steady() - entry->opened_at > LIFETIME ||
	    statx(handle->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK | STATX_SIZE,
		  &status) != 0)
		return false;
	*size = (off_t)status.stx_size;
	return status.stx_nlink > 0;
}

struct ck_handle *ck_handles_get(ck_handles *handles, uint64_t home, off_t *size)
{
	g_autoptr(ck_handle) known = look_up(handles, home);
	if (known && is_current(known, size))
		return g_steal_pointer(&known);

	g_autoptr(ck_handle) opened = reopen(handles, home);
	return opened && is_current(opened, size) ? g_steal_pointer(&opened) : NULL;
}

/* The marks only guide eviction, so a disk that refuses them is not at fault. */
static bool mark(void *task, GError **error)
{
	struct entry *entry = task;

	futimens(entry->handle.fd, NULL);
	if (entry->reused)
		fchmod(entry->handle.fd, S_IRUSR | S_IWUSR | CK_HOME_REUSED);
	ck_handle_unref(&entry->handle);
	return true;
}

void ck_handle_note_use(struct ck_handle *handle, uint64_t bytes)
{
	struct entry *entry = (struct entry *)handle;
	/* A single pass also hits, on chunks that repeat, but not this much. */
	uint64_t total = atomic_fetch_add(&entry->bytes_read, bytes) + bytes;
	bool reused = bytes && total >= entry->size_on_disk / 2;
	bool news = reused && !atomic_exchange(&entry->reused, true);

	if (!atomic_exchange(&entry->touched, true) || news)
		ck_disk_post(entry->disk, mark, ck_handle_ref(handle));
}
