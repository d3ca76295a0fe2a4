#include "core/cache/quota.h"

#include "core/format/checksum.h"
#include "core/util/io.h"
#include "core/util/scope.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#define DEFAULT_LIMIT (100 * (uint64_t)CK_GIB)

/* Eviction frees a tenth more than it must, up to this much, so that it is seldom needed. */
#define MOST_SLACK (2 * (uint64_t)CK_GIB)

struct usage_record {
	uint64_t used, limit;
	uint64_t checksum;
};

static uint64_t record_checksum(const struct usage_record *record)
{
	return ck_checksum(record, offsetof(struct usage_record, checksum));
}

static uint64_t total_size(GArray *files)
{
	uint64_t total = 0;

	for (unsigned i = 0; i < files->len; i++)
		total += g_array_index(files, struct ck_home_file, i).size;
	return total;
}

static uint64_t count_used(struct ck_layout *layout)
{
	g_autoptr(GArray) files = ck_layout_scan(layout);

	return total_size(files);
}

/* A record that is missing or damaged is made anew by counting. */
static bool load(struct ck_layout *layout, int fd, struct ck_quota *quota, GError **error)
{
	struct usage_record record;
	struct statvfs disk;

	if (statvfs(layout->directory, &disk) != 0)
		return ck_fail_errno(error, "cannot measure its disk");
	if (fd < 0 || ck_io_read(fd, &record, sizeof(record), 0) != sizeof(record) ||
	    record.checksum != record_checksum(&record))
		record = (struct usage_record){.used = count_used(layout), .limit = DEFAULT_LIMIT};
	*quota = (struct ck_quota){
		.used = record.used,
		.limit = record.limit,
		/* Some filesystems have no size to report. */
		.available = disk.f_blocks ? disk.f_bavail * disk.f_frsize : DEFAULT_LIMIT,
		.reserve = disk.f_blocks * disk.f_frsize / 10,
	};
	return true;
}

static bool save(int fd, const struct ck_quota *quota, GError **error)
{
	struct usage_record record = {.used = quota->used, .limit = quota->limit};

	record.checksum = record_checksum(&record);
	return ck_io_write(fd, &record, sizeof(record), 0) ||
	       ck_fail_errno(error, "cannot record its usage");
}

/* The lock lasts until the descriptor is closed. */
static int lock_and_load(struct ck_layout *layout, struct ck_quota *quota, GError **error)
{
	CK_AUTO_FD int fd = ck_layout_open_usage(layout, O_RDWR | O_CREAT);

	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) != 0) {
		ck_set_errno_error(error, "cannot lock its usage record");
		return -1;
	}
	return load(layout, fd, quota, error) ? g_steal_fd(&fd) : -1;
}

/* How much the cache may hold, given what else is on the disk. */
static uint64_t capacity(const struct ck_quota *quota)
{
	uint64_t reach = quota->used + quota->available;

	return MIN(quota->limit, reach - MIN(reach, quota->reserve));
}

static int by_worth(const void *left, const void *right)
{
	const struct ck_home_file *a = left, *b = right;

	if (a->favoured != b->favoured)
		return a->favoured ? -1 : 1;
	if (!a->favoured && a->reused != b->reused)
		return a->reused ? -1 : 1;
	if (a->used_at != b->used_at)
		return a->used_at > b->used_at ? -1 : 1;
	return strcmp(b->path, a->path);
}

/*
 * Puts the homes to keep first: favoured ones, then those that were read again, then the rest, each
 * kind by recency. One pass over a large input therefore displaces only its like. Having been read
 * again protects a home only within the best half of the cache, so that new data finds room.
 */
static void rank(GArray *files, uint64_t room)
{
	uint64_t better = 0;

	g_array_sort(files, by_worth);
	for (unsigned i = 0; i < files->len; i++) {
		struct ck_home_file *file = &g_array_index(files, struct ck_home_file, i);
		better += file->size;
		file->reused &= better <= room / 2;
	}
	g_array_sort(files, by_worth);
}

static bool make_room(struct ck_layout *layout, struct ck_quota *quota, uint64_t size,
		      GError **error)
{
	if (quota->used + size <= capacity(quota))
		return true;

	g_autoptr(GArray) files = ck_layout_scan(layout);
	quota->used = total_size(files);

	uint64_t room = capacity(quota);
	uint64_t slack = MIN(room / 10, MOST_SLACK);
	rank(files, room);
	for (unsigned i = files->len; i-- > 0;) {
		const struct ck_home_file *file = &g_array_index(files, struct ck_home_file, i);
		if (quota->used + size + (file->favoured ? slack / 8 : slack) <= room)
			break;
		if (!ck_layout_evict(layout, file, error))
			return false;
		quota->used -= file->size;
		quota->available += file->size;
	}
	return true;
}

bool ck_quota_measure(struct ck_layout *layout, struct ck_quota *quota, GError **error)
{
	CK_AUTO_FD int fd = ck_layout_open_usage(layout, O_RDONLY);

	return load(layout, fd, quota, error);
}

bool ck_quota_set_limit(struct ck_layout *layout, uint64_t limit, GError **error)
{
	struct ck_quota quota;

	/* Every start repeats the limit, and should not queue for the lock to do so. */
	if (ck_quota_measure(layout, &quota, NULL) && quota.limit == limit)
		return true;

	CK_AUTO_FD int fd = lock_and_load(layout, &quota, error);
	if (fd < 0)
		return false;
	quota.limit = limit;
	return (quota.used <= limit || make_room(layout, &quota, 0, error)) &&
	       save(fd, &quota, error);
}

bool ck_quota_claim(struct ck_layout *layout, uint64_t *size, GError **error)
{
	struct ck_quota quota;
	CK_AUTO_FD int fd = lock_and_load(layout, &quota, error);

	if (fd < 0 || !make_room(layout, &quota, *size, error))
		return false;
	*size = MIN(*size, capacity(&quota) - MIN(capacity(&quota), quota.used));
	quota.used += *size;
	return save(fd, &quota, error);
}

bool ck_quota_adjust(struct ck_layout *layout, int64_t change, GError **error)
{
	struct ck_quota quota;
	CK_AUTO_FD int fd = lock_and_load(layout, &quota, error);

	if (fd < 0)
		return false;
	quota.used = MAX((int64_t)quota.used + change, 0);
	return save(fd, &quota, error);
}

bool ck_quota_recount(struct ck_layout *layout, GError **error)
{
	struct ck_quota quota;
	CK_AUTO_FD int fd = lock_and_load(layout, &quota, error);

	if (fd < 0)
		return false;
	quota.used = count_used(layout);
	return save(fd, &quota, error);
}
