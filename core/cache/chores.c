#include "core/cache/chores.h"

#include "core/util/scope.h"

#include <fcntl.h>

/* The arguments and results of any chore. */
struct chore {
	struct ck_layout *layout;
	struct ck_quota quota;
	uint64_t freed;
	char *name;
	GBytes *homes;
	int fd;
};

typedef struct chore chore;

static chore *new_chore(ck_disk *disk)
{
	chore *task = g_new(chore, 1);

	*task = (chore){.layout = ck_disk_layout(disk), .fd = -1};
	return task;
}

static void free_chore(void *data)
{
	chore *task = data;

	g_free(task->name);
	g_bytes_unref(task->homes);
	ck_close_fd(&task->fd);
	g_free(task);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(chore, free_chore)

static bool perform(ck_disk *disk, ck_task_fn *run, chore **task, GError **error)
{
	ck_disk_is_usable(disk);
	if (!ck_disk_call(disk, run, *task, free_chore, error))
		*task = NULL;
	return *task;
}

static bool set_limit(void *data, GError **error)
{
	chore *task = data;

	return ck_quota_set_limit(task->layout, task->quota.limit, error);
}

void ck_chore_set_limit(ck_disk *disk, uint64_t limit)
{
	g_autoptr(chore) task = new_chore(disk);

	task->quota.limit = limit;
	perform(disk, set_limit, &task, NULL);
}

static bool favour(void *data, GError **error)
{
	chore *task = data;

	return ck_layout_prepare(task->layout, error) &&
	       ck_layout_favour(task->layout, task->name, task->homes, error);
}

void ck_chore_favour(ck_disk *disk, const char *name, const uint64_t *homes, size_t count)
{
	g_autoptr(chore) task = new_chore(disk);

	task->name = g_strdup(name);
	task->homes = g_bytes_new(homes, count * sizeof(*homes));
	perform(disk, favour, &task, NULL);
}

static bool clear(void *data, GError **error)
{
	chore *task = data;

	return ck_layout_prepare(task->layout, error) &&
	       ck_layout_clear(task->layout, &task->freed, error) &&
	       ck_quota_recount(task->layout, error);
}

bool ck_chore_clear(ck_disk *disk, uint64_t *freed, GError **error)
{
	g_autoptr(chore) task = new_chore(disk);

	if (!perform(disk, clear, &task, error))
		return ck_fail_within(error,
				      "cache directory %s: ", ck_disk_layout(disk)->directory);
	*freed += task->freed;
	return true;
}

static bool measure(void *data, GError **error)
{
	chore *task = data;

	return ck_layout_prepare(task->layout, error) &&
	       ck_quota_measure(task->layout, &task->quota, error);
}

static bool free_reserve(void *data, GError **error)
{
	chore *task = data;

	if (!measure(task, error))
		return false;
	if (task->quota.available >= task->quota.reserve || !task->quota.used)
		return true;
	return ck_quota_claim(task->layout, &(uint64_t){0}, error) && measure(task, error);
}

static bool perform_for_quota(ck_disk *disk, ck_task_fn *run, struct ck_quota *quota)
{
	g_autoptr(chore) task = new_chore(disk);

	if (!perform(disk, run, &task, NULL))
		return false;
	*quota = task->quota;
	return true;
}

bool ck_chore_measure(ck_disk *disk, struct ck_quota *quota)
{
	return perform_for_quota(disk, measure, quota);
}

bool ck_chore_free_reserve(ck_disk *disk, struct ck_quota *quota)
{
	return perform_for_quota(disk, free_reserve, quota);
}

int ck_open_unnamed(const char *directory, GError **error)
{
	g_autofree char *path = g_build_filename(directory, "ckptfs-scratch-XXXXXX", NULL);
	CK_AUTO_FD int fd = mkostemp(path, O_CLOEXEC);

	if (fd >= 0 && unlink(path) == 0)
		return g_steal_fd(&fd);
	ck_set_errno_error(error, "cannot make a scratch file in %s", directory);
	return -1;
}

static bool open_scratch(void *data, GError **error)
{
	chore *task = data;

	task->fd = ck_open_unnamed(task->layout->root, error);
	return task->fd >= 0;
}

int ck_chore_open_scratch(ck_disk *disk)
{
	g_autoptr(chore) task = new_chore(disk);

	return perform(disk, open_scratch, &task, NULL) ? g_steal_fd(&task->fd) : -1;
}
