#include "core/store/directory.h"

#include "core/util/clock.h"
#include "core/util/io.h"
#include "core/util/scope.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define DIRECT_MIN CK_MIB

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

struct directory {
	struct ck_backend backend;
	char *path;
	pthread_mutex_t lock;
	GHashTable *synced; /* lock; the folders whose own entries this process has made durable */
};

/* Opened anew for each call, so that a directory that was removed or replaced is noticed. */
static int open_root(struct ck_backend *backend, GError **error)
{
	int root = open(backend->directory, OPEN_FOLDER);

	if (root < 0 && errno == ENOENT)
		ck_fail(error, EHOSTUNREACH,
			"no such directory; check the path, or make a repository with 'ckptfs "
			"init'");
	else if (root < 0)
		ck_fail_errno(error, "cannot open the directory");
	return root;
}

/* A folder that vanishes under a write must not look like an absent object. */
static bool fail_to(const char *verb, const char *name, GError **error)
{
	int code = errno;

	return ck_fail(error, code == ENOENT ? EIO : code, "cannot %s %s: %s", verb, name,
		       g_strerror(code));
}

static GBytes *read_range(int fd, uint64_t offset, size_t size)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return NULL;
	size = MIN(size, (uint64_t)status.st_size - MIN(offset, (uint64_t)status.st_size));

	g_autofree void *data = g_try_malloc(size);
	ssize_t count = data || !size ? ck_io_read(fd, data, size, (off_t)offset) : -1;

	return count < 0 ? NULL : g_bytes_new_take(g_steal_pointer(&data), count);
}

static GBytes *directory_get(struct ck_backend *backend, const char *name, uint64_t offset,
			     size_t size, GError **error)
{
	CK_AUTO_FD int root = open_root(backend, error);
	if (root < 0)
		return NULL;

	/* Without O_NONBLOCK, a FIFO in an object's place would hang the reader. */
	CK_AUTO_FD int fd = openat(root, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	GBytes *bytes = fd < 0 ? NULL : read_range(fd, offset, size);

	if (!bytes)
		ck_fail_errno(error, "cannot read %s", name);
	return bytes;
}

/* Gives the repository's group the access that it has to the repository's directory. */
static bool share(int fd, const struct stat *root, mode_t private, mode_t grantable)
{
	mode_t granted = root->st_mode & grantable;

	if (!granted || fchown(fd, (uid_t)-1, root->st_gid) < 0)
		return true;
	/* File systems that keep no modes refuse, and show the same mode for everything. */
	return fchmod(fd, private | granted) == 0 || errno == EPERM || errno == ENOTSUP;
}

static bool is_synced(struct directory *self, const char *folder)
{
	CK_LOCK(&self->lock);
	return g_hash_table_contains(self->synced, folder);
}

/*
 * Makes each level of `folder` and syncs its parent. That holds for levels that exist too: another
 * writer may have made one a moment ago, and not have synced it yet.
 */
static int make_folder(int root, const struct stat *root_status, const char *folder)
{
	g_auto(GStrv) levels = g_strsplit(folder, "/", -1);
	CK_AUTO_FD int parent = openat(root, ".", OPEN_FOLDER);

	for (char **level = levels; *level && parent >= 0; level++) {
		bool made = mkdirat(parent, *level, S_IRWXU) == 0;
		if (!made && errno != EEXIST)
			return -1;

		CK_AUTO_FD int child = openat(parent, *level, OPEN_FOLDER);
		if (child < 0 || (made && !share(child, root_status, S_IRWXU, S_IRWXG | S_ISGID)) ||
		    fsync(parent) < 0)
			return -1;
		ck_close_fd(&parent);
		parent = g_steal_fd(&child);
	}
	return g_steal_fd(&parent);
}

static int open_folder(struct directory *self, int root, const struct stat *root_status,
		       const char *folder)
{
	int fd = is_synced(self, folder) ? openat(root, *folder ? folder : ".", OPEN_FOLDER) : -1;

	if (fd < 0 && (fd = make_folder(root, root_status, folder)) >= 0) {
		CK_LOCK(&self->lock);
		g_hash_table_add(self->synced, g_strdup(folder));
	}
	return fd;
}

/*
 * A pack is synced at once and seldom read back, so the page cache would only cost a copy and push
 * out what is of use. Whatever the file system does not take directly is written as usual.
 */
static bool write_bytes(int fd, GBytes *bytes)
{
	size_t size;
	const char *data = g_bytes_get_data(bytes, &size);
	size_t done = 0;

	if (size >= DIRECT_MIN && (uintptr_t)data % CK_IO_ALIGNMENT == 0 &&
	    fcntl(fd, F_SETFL, O_DIRECT) == 0) {
		ssize_t count = pwrite(fd, data, size - size % CK_IO_ALIGNMENT, 0);

		done = MAX(count, 0);
		if ((count < 0 && errno != EINVAL && errno != EINTR) || fcntl(fd, F_SETFL, 0) < 0)
			return false;
	}
	return ck_io_write(fd, data + done, size - done, (off_t)done);
}

static bool write_file(int folder, const char *name, const struct stat *root_status, GBytes *bytes)
{
	CK_AUTO_FD int fd =
		openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

	return fd >= 0 && share(fd, root_status, S_IRUSR | S_IWUSR, S_IRGRP | S_IWGRP) &&
	       write_bytes(fd, bytes) && fsync(fd) == 0 && close(g_steal_fd(&fd)) == 0;
}

/* NFS has no RENAME_NOREPLACE, and a link whose reply it lost fails although it was made. */
static bool link_into_place(int folder, const char *from, const char *to)
{
	struct stat status;

	if (linkat(folder, from, folder, to, 0) < 0) {
		int code = errno;

		if (fstatat(folder, from, &status, 0) < 0 || status.st_nlink != 2) {
			errno = code;
			return false;
		}
	}
	unlinkat(folder, from, 0);
	return true;
}

static bool publish(int folder, const char *from, const char *to, unsigned flags)
{
	return (renameat2(folder, from, folder, to, flags) == 0 ||
		(flags && errno == EINVAL && link_into_place(folder, from, to))) &&
	       fsync(folder) == 0;
}

static bool store_file(struct ck_backend *backend, const char *name, GBytes *bytes, unsigned flags,
		       GError **error)
{
	g_autofree char *folder_name = ck_path_parent(name);
	g_autofree char *leaf = g_path_get_basename(name);
	g_autofree char *temporary = ck_temporary_name(leaf);
	struct stat status;

	CK_AUTO_FD int root = open_root(backend, error);
	if (root < 0)
		return false;
	/* A writer that has already lost is spared a write and a sync. */
	if (flags && fstatat(root, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
		return ck_fail(error, EEXIST, "%s exists", name);
	if (fstat(root, &status) < 0)
		return fail_to("write", name, error);

	CK_AUTO_FD int folder =
		open_folder((struct directory *)backend, root, &status, folder_name);
	if (folder < 0)
		return fail_to("make the folder of", name, error);
	if (write_file(folder, temporary, &status, bytes) &&
	    publish(folder, temporary, leaf, flags))
		return true;
	fail_to("write", name, error);
	unlinkat(folder, temporary, 0);
	return false;
}

static bool directory_put(struct ck_backend *backend, const char *name, GBytes *bytes,
			  GError **error)
{
	return store_file(backend, name, bytes, 0, error);
}

static bool directory_create(struct ck_backend *backend, const char *name, GBytes *bytes,
			     GError **error)
{
	return store_file(backend, name, bytes, RENAME_NOREPLACE, error);
}

static bool list_entry(DIR *stream, const char *folder, const char *leaf, ck_page *page)
{
	struct stat status;

	if (g_str_equal(leaf, ".") || g_str_equal(leaf, "..") || g_str_equal(leaf, "lost+found"))
		return true;
	if (fstatat(dirfd(stream), leaf, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT;

	g_autofree char *name = ck_path_join(folder, leaf);
	if (S_ISDIR(status.st_mode))
		g_ptr_array_add(page->folders, g_steal_pointer(&name));
	else if (S_ISREG(status.st_mode))
		ck_page_add(page, name, status.st_size,
			    CLAMP(status.st_mtime, 0, INT64_MAX / CK_SECOND) * CK_SECOND);
	return true;
}

static bool directory_list(struct ck_backend *backend, const char *folder, const char *cursor,
			   ck_page *page, GError **error)
{
	CK_AUTO_FD int root = open_root(backend, error);
	if (root < 0)
		return false;

	CK_AUTO_FD int fd = openat(root, *folder ? folder : ".", OPEN_FOLDER);
	g_autoptr(DIR) stream = fd < 0 ? NULL : fdopendir(fd);
	if (!stream)
		return errno == ENOENT || errno == ENOTDIR || fail_to("list", folder, error);
	g_steal_fd(&fd);

	for (;;) {
		errno = 0;

		const struct dirent *entry = readdir(stream);
		if (!entry && !errno)
			return true;
		if (!entry || !list_entry(stream, folder, entry->d_name, page))
			return fail_to("list", folder, error);
	}
}

static bool sync_folder(int at, const char *folder)
{
	CK_AUTO_FD int fd = openat(at, *folder ? folder : ".", OPEN_FOLDER);

	return fd >= 0 && fsync(fd) == 0;
}

static bool directory_delete(struct ck_backend *backend, const char *const *names, size_t count,
			     GError **error)
{
	g_autoptr(GHashTable) changed = ck_name_set_new();
	GHashTableIter iterator;
	void *folder;

	CK_AUTO_FD int root = open_root(backend, error);
	if (root < 0)
		return false;
	for (size_t i = 0; i < count; i++) {
		if (unlinkat(root, names[i], 0) == 0)
			g_hash_table_add(changed, ck_path_parent(names[i]));
		else if (errno != ENOENT)
			return fail_to("delete", names[i], error);
	}
	g_hash_table_iter_init(&iterator, changed);
	while (g_hash_table_iter_next(&iterator, &folder, NULL))
		if (!sync_folder(root, folder))
			return fail_to("sync", folder, error);
	return true;
}

static bool directory_prepare(struct ck_backend *backend, GError **error)
{
	g_autofree char *level = g_strdup(backend->directory);

	if (g_mkdir_with_parents(level, S_IRWXU) < 0)
		return fail_to("make", "the directory", error);
	/* Any level may be new. One that we may not read, or that cannot be synced, is not ours. */
	for (char *slash; (slash = strrchr(level, '/'));) {
		*slash = '\0';
		if (!sync_folder(AT_FDCWD, *level ? level : "/") && errno == EIO)
			return fail_to("sync", level, error);
	}
	return true;
}

static void directory_destroy(struct ck_backend *backend)
{
	struct directory *self = (struct directory *)backend;

	g_hash_table_unref(self->synced);
	g_free(self->path);
	g_free(self);
}

struct ck_backend *ck_directory_backend_new(const char *path)
{
	static const struct ck_backend_ops ops = {
		.get = directory_get,
		.put = directory_put,
		.create = directory_create,
		.list = directory_list,
		.delete = directory_delete,
		.prepare = directory_prepare,
		.destroy = directory_destroy,
		.needs_sweep = true,
	};
	struct directory *self = g_new(struct directory, 1);
	char *absolute = g_canonicalize_filename(path, NULL);

	*self = (struct directory){
		.backend = {.ops = &ops, .location = absolute, .directory = absolute},
		.path = absolute,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.synced = ck_name_set_new(),
	};
	return &self->backend;
}
