#include "core/cache/layout.h"

#include "core/format/checksum.h"
#include "core/format/config.h"
#include "core/util/clock.h"
#include "core/util/io.h"
#include "core/util/scope.h"

#include <fcntl.h>
#include <inttypes.h>

#define HOMES "homes"
#define FAVOURED "favoured"
#define STATE "state"
#define NAME_DIGITS 16

/* Without a limit, the last checkpoints of jobs that ended long ago would fill the cache. */
#define FAVOUR_LIFETIME (30 * CK_DAY)

void ck_layout_init(struct ck_layout *layout, const char *directory, const char *repository)
{
	*layout = (struct ck_layout){
		.directory = g_strdup(directory),
		.repository = g_strdup(repository),
		.root = g_build_filename(directory, repository, NULL),
	};
}

void ck_layout_destroy(struct ck_layout *layout)
{
	g_free(layout->directory);
	g_free(layout->repository);
	g_free(layout->root);
}

static bool is_own(const struct stat *status, mode_t type)
{
	return (status->st_mode & S_IFMT) == type && status->st_uid == geteuid();
}

static bool has_own(const char *path, mode_t type, struct stat *status)
{
	return lstat(path, status) == 0 && is_own(status, type);
}

/* Whoever can rename what is in the directory can put state of their own in its place. */
static bool check_control(const char *directory, GError **error)
{
	struct stat status;

	if (stat(directory, &status) != 0)
		return ck_fail_errno(error, "cannot look at it");
	if (status.st_uid != geteuid() && status.st_uid != 0)
		return ck_fail(error, EPERM, "it belongs to another user: choose one of your own");

	mode_t others = status.st_gid == getegid() ? S_IWOTH : S_IWOTH | S_IWGRP;
	if ((status.st_mode & others) && !(status.st_mode & S_ISVTX))
		return ck_fail(error, EPERM,
			       "other users can replace what is in it: run `chmod go-w` or "
			       "`chmod +t` on it");
	return true;
}

static bool make_private(const char *path, GError **error)
{
	struct stat status;

	if (lstat(path, &status) != 0 &&
	    ((mkdir(path, 0700) != 0 && errno != EEXIST) || lstat(path, &status) != 0))
		return ck_fail_errno(error, "cannot create %s", path);
	if (!is_own(&status, S_IFDIR))
		return ck_fail(error, EPERM, "%s is not a directory of this user: remove it", path);
	return (status.st_mode & ACCESSPERMS) == 0700 || chmod(path, 0700) == 0 ||
	       ck_fail_errno(error, "cannot make %s private", path);
}

bool ck_layout_prepare(const struct ck_layout *layout, GError **error)
{
	static const char *const parts[] = {"", HOMES, FAVOURED, STATE};

	/* Looks first, since even a needless mkdir waits while a filesystem is frozen. */
	if (access(layout->directory, F_OK) != 0 &&
	    g_mkdir_with_parents(layout->directory, 0700) != 0)
		return ck_fail_errno(error, "cannot create it");
	if (!check_control(layout->directory, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		g_autofree char *path = g_build_filename(layout->root, parts[i], NULL);
		if (!make_private(path, error))
			return false;
	}
	return true;
}

char *ck_layout_state_path(const struct ck_layout *layout)
{
	return g_build_filename(layout->root, STATE, NULL);
}

static int open_own(const char *path, int flags, struct stat *status)
{
	CK_AUTO_FD int fd = open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NOATIME, 0600);

	if (fd < 0 || fstat(fd, status) != 0)
		return -1;
	errno = EPERM;
	return is_own(status, S_IFREG) ? g_steal_fd(&fd) : -1;
}

static char *numbered_path(const char *root, const char *part, uint64_t number)
{
	return g_strdup_printf("%s/%s/%0*" PRIx64, root, part, NAME_DIGITS, number);
}

int ck_layout_open_home(const struct ck_layout *layout, uint64_t home, int flags,
			struct stat *status)
{
	g_autofree char *path = numbered_path(layout->root, HOMES, home);

	return open_own(path, flags, status);
}

int ck_layout_open_usage(const struct ck_layout *layout, int flags)
{
	g_autofree char *path = g_strdup_printf("%s/ckptfs-usage-%u", layout->directory, geteuid());
	struct stat status;

	return open_own(path, flags, &status);
}

/* Written in place: a list that is torn, or read half way, only changes the order of eviction. */
bool ck_layout_favour(const struct ck_layout *layout, const char *name, GBytes *homes,
		      GError **error)
{
	g_autofree char *path =
		numbered_path(layout->root, FAVOURED, ck_checksum(name, strlen(name)));
	size_t size;
	const void *bytes = g_bytes_get_data(homes, &size);
	struct stat status;

	if (!size)
		return unlink(path) == 0 || errno == ENOENT ||
		       ck_fail_errno(error, "cannot remove %s", path);

	CK_AUTO_FD int fd = open_own(path, O_WRONLY | O_CREAT, &status);
	return (fd >= 0 && ck_io_write(fd, bytes, size, 0) && ftruncate(fd, (off_t)size) == 0) ||
	       ck_fail_errno(error, "cannot write %s", path);
}

static bool is_hex(const char *name, size_t digits)
{
	return strlen(name) == digits && strspn(name, "0123456789abcdef") == digits;
}

static void clear_home_file(void *file)
{
	g_free(((struct ck_home_file *)file)->path);
}

static GArray *new_file_list(void)
{
	GArray *files = g_array_new(false, false, sizeof(struct ck_home_file));

	g_array_set_clear_func(files, clear_home_file);
	return files;
}

/* The one place that finds files to delete. It passes over all that the cache did not make. */
static void list_files(struct ck_layout *layout, const char *root, const char *part, GArray *files)
{
	g_autofree char *parent = g_build_filename(root, part, NULL);
	struct stat status;
	bool own = has_own(root, S_IFDIR, &status) && has_own(parent, S_IFDIR, &status);
	g_autoptr(GDir) listing = own ? g_dir_open(parent, 0, NULL) : NULL;

	for (const char *name; listing && (name = g_dir_read_name(listing)); layout->progress++) {
		g_autofree char *path = g_build_filename(parent, name, NULL);
		if (!is_hex(name, NAME_DIGITS) || !has_own(path, S_IFREG, &status))
			continue;

		struct ck_home_file file = {
			.path = g_steal_pointer(&path),
			.size = ck_size_on_disk(&status),
			.used_at = status.st_mtim.tv_sec * CK_SECOND + status.st_mtim.tv_nsec,
			.reused = status.st_mode & CK_HOME_REUSED,
		};
		g_array_append_val(files, file);
	}
}

/* Adds the paths of the favoured homes to a set. */
static void read_favours(struct ck_layout *layout, const char *root, GHashTable *favoured)
{
	g_autoptr(GArray) lists = new_file_list();

	list_files(layout, root, FAVOURED, lists);
	for (unsigned i = 0; i < lists->len; i++) {
		const struct ck_home_file *list = &g_array_index(lists, struct ck_home_file, i);
		g_autofree uint64_t *homes = NULL;
		size_t size = 0;

		if (list->used_at < ck_clock_wall() - FAVOUR_LIFETIME)
			unlink(list->path);
		else if (g_file_get_contents(list->path, (char **)&homes, &size, NULL))
			layout->progress++;
		for (size_t j = 0; j < size / sizeof(*homes); j++)
			g_hash_table_add(favoured, numbered_path(root, HOMES, homes[j]));
	}
}

GArray *ck_layout_scan(struct ck_layout *layout)
{
	g_autoptr(GHashTable) favoured =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GDir) listing = g_dir_open(layout->directory, 0, NULL);
	GArray *files = new_file_list();

	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		if (!is_hex(name, (size_t)2 * CK_REPO_ID_SIZE) &&
		    !g_str_equal(name, layout->repository))
			continue;

		g_autofree char *root = g_build_filename(layout->directory, name, NULL);
		list_files(layout, root, HOMES, files);
		read_favours(layout, root, favoured);
	}
	for (unsigned i = 0; i < files->len; i++) {
		struct ck_home_file *file = &g_array_index(files, struct ck_home_file, i);
		file->favoured = g_hash_table_contains(favoured, file->path);
	}
	return files;
}

bool ck_layout_evict(struct ck_layout *layout, const struct ck_home_file *file, GError **error)
{
	struct stat status;
	CK_AUTO_FD int fd = open_own(file->path, O_WRONLY, &status);

	layout->progress++;
	if (unlink(file->path) != 0)
		return errno == ENOENT || ck_fail_errno(error, "cannot remove %s", file->path);
	/* An idle process may keep the file open for days, and its space with it. */
	return fd < 0 || status.st_nlink > 1 || ftruncate(fd, 0) == 0 ||
	       ck_fail_errno(error, "cannot empty %s", file->path);
}

bool ck_layout_clear(struct ck_layout *layout, uint64_t *freed, GError **error)
{
	g_autoptr(GArray) files = new_file_list();

	list_files(layout, layout->root, HOMES, files);
	for (unsigned i = 0; i < files->len; i++) {
		const struct ck_home_file *file = &g_array_index(files, struct ck_home_file, i);
		if (!ck_layout_evict(layout, file, error))
			return false;
		*freed += file->size;
	}
	return true;
}
