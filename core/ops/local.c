#include "core/ops/local.h"

#include "core/format/xattrs.h"
#include "core/util/scope.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *ck_local_list(int directory, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *buffer = g_malloc(32 * CK_KIB);

	for (ssize_t size; (size = getdents64(directory, buffer, 32 * CK_KIB));) {
		if (size < 0) {
			ck_set_errno_error(error, "cannot list it");
			return NULL;
		}
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *record = (void *)(buffer + at);
			if (strcmp(record->d_name, ".") != 0 && strcmp(record->d_name, "..") != 0)
				g_ptr_array_add(names, g_strdup(record->d_name));
			at += record->d_reclen;
		}
	}
	g_ptr_array_sort(names, compare_names);
	return g_steal_pointer(&names);
}

int ck_local_open_writable(int directory, const char *name)
{
	struct stat status;

	/* If this is refused, so is the change for which it was needed, with a better message. */
	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISDIR(status.st_mode) && (status.st_mode & S_IRWXU) != S_IRWXU)
		fchmodat(directory, name, (status.st_mode & ALLPERMS) | S_IRWXU,
			 AT_SYMLINK_NOFOLLOW);
	return openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool ck_local_is_mount_point(int fd)
{
	struct statx status;

	return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
	       (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

bool ck_local_remove(int directory, const char *name, GError **error)
{
	if (unlinkat(directory, name, 0) == 0 || errno == ENOENT)
		return true;
	if (errno != EISDIR)
		return ck_fail_errno(error, "cannot remove %s", name);

	CK_AUTO_FD int fd = ck_local_open_writable(directory, name);
	if (fd < 0)
		return ck_fail_errno(error, "cannot remove %s", name);
	if (ck_local_is_mount_point(fd))
		return ck_fail(error, EBUSY, "cannot remove %s: it is a mount point", name);

	g_autoptr(GPtrArray) children = ck_local_list(fd, error);
	if (!children)
		return ck_fail_within(error, "%s: ", name);
	for (unsigned i = 0; i < children->len; i++)
		if (!ck_local_remove(fd, children->pdata[i], error))
			return ck_fail_within(error, "%s: ", name);
	return unlinkat(directory, name, AT_REMOVEDIR) == 0 ||
	       ck_fail_errno(error, "cannot remove %s", name);
}

/* The calls for extended attributes have no form that takes a directory and a name. */
static char *proc_path(struct ck_local file)
{
	if (!file.name || file.fd == AT_FDCWD)
		return g_strdup(file.name);
	return g_strdup_printf("/proc/self/fd/%d/%s", file.fd, file.name);
}

static ssize_t list_xattrs(struct ck_local file, char *names, size_t size)
{
	g_autofree char *path = proc_path(file);

	return path ? llistxattr(path, names, size) : flistxattr(file.fd, names, size);
}

bool ck_local_read_xattrs(struct ck_local file, GBytes **xattrs, GError **error)
{
	g_clear_pointer(xattrs, g_bytes_unref);

	/* Asking for the size first spares a large buffer for the usual, empty answer. */
	ssize_t size = list_xattrs(file, NULL, 0);
	if (size == 0 || (size < 0 && errno == ENOTSUP))
		return true;

	g_autofree char *path = proc_path(file);
	g_autofree char *names = g_malloc(XATTR_LIST_MAX);
	g_autofree uint8_t *value = g_malloc(XATTR_SIZE_MAX);
	size = list_xattrs(file, names, XATTR_LIST_MAX);
	if (size < 0)
		return ck_fail_errno(error, "cannot list its extended attributes");
	for (const char *name = names; name < names + size; name += strlen(name) + 1) {
		ssize_t length = path ? lgetxattr(path, name, value, XATTR_SIZE_MAX)
				      : fgetxattr(file.fd, name, value, XATTR_SIZE_MAX);
		if (length < 0 && errno != ENODATA)
			return ck_fail_errno(error, "cannot read its attribute %s", name);
		if (length >= 0 &&
		    !ck_xattrs_set(xattrs, name, &(struct ck_span){value, length}, error))
			return false;
	}
	return true;
}

/* EINVAL is an id that this user namespace lacks. */
static bool is_refusal(int code)
{
	return code == EPERM || code == EACCES || code == ENOTSUP || code == EINVAL;
}

static bool change_owner(struct ck_local file, uid_t uid, gid_t gid)
{
	return fchownat(file.fd, file.name ? file.name : "", uid, gid,
			AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0;
}

/* Takes from *mode the bits that would lend the wrong user's or group's rights. */
static bool apply_owner(struct ck_local file, const ck_entry *entry, const struct stat *present,
			mode_t *mode, struct ck_losses *losses, GError **error)
{
	if (change_owner(file, entry->uid, entry->gid))
		return true;
	if (!is_refusal(errno))
		return ck_fail_errno(error, "cannot set its owner");

	losses->owners++;
	if (present->st_uid != entry->uid)
		*mode &= ~S_ISUID;
	if (present->st_gid != entry->gid && !change_owner(file, -1, entry->gid))
		*mode &= ~S_ISGID;
	return true;
}

static void remove_other_xattrs(struct ck_local file, GBytes *wanted)
{
	g_autofree char *path = proc_path(file);
	g_autoptr(GBytes) present = NULL;
	struct ck_xattr xattr;

	ck_local_read_xattrs(file, &present, NULL);
	/* Some cannot be removed, such as SELinux's label. They belong to the host. */
	for (struct ck_wire at = {.rest = ck_span_of(present)}; ck_xattrs_next(&at, &xattr);)
		if (!ck_xattrs_find(wanted, xattr.name, &xattr.value))
			(void)(path ? lremovexattr(path, xattr.name)
				    : fremovexattr(file.fd, xattr.name));
}

static bool apply_xattrs(struct ck_local file, GBytes *xattrs, bool acls, struct ck_losses *losses,
			 GError **error)
{
	g_autofree char *path = proc_path(file);
	struct ck_xattr xattr;

	for (struct ck_wire at = {.rest = ck_span_of(xattrs)}; ck_xattrs_next(&at, &xattr);) {
		struct ck_span value = xattr.value;
		if (g_str_has_prefix(xattr.name, "system.") != acls ||
		    (path ? lsetxattr(path, xattr.name, value.bytes, value.size, 0)
			  : fsetxattr(file.fd, xattr.name, value.bytes, value.size, 0)) == 0)
			continue;
		if (!is_refusal(errno))
			return ck_fail_errno(error, "cannot set its attribute %s", xattr.name);
		losses->xattrs++;
	}
	return true;
}

static bool apply_mode(struct ck_local file, mode_t mode, struct ck_losses *losses, GError **error)
{
	if ((file.name ? fchmodat(file.fd, file.name, mode, AT_SYMLINK_NOFOLLOW)
		       : fchmod(file.fd, mode)) == 0)
		return true;
	if (!is_refusal(errno))
		return ck_fail_errno(error, "cannot set its mode");
	losses->modes++;
	return true;
}

static bool apply_times(struct ck_local file, const ck_entry *entry, struct ck_losses *losses,
			GError **error)
{
	struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->mtime};

	if (entry->has_atime)
		times[0] = entry->atime;
	if ((file.name ? utimensat(file.fd, file.name, times, AT_SYMLINK_NOFOLLOW)
		       : futimens(file.fd, times)) == 0)
		return true;
	if (!is_refusal(errno))
		return ck_fail_errno(error, "cannot set its time");
	losses->modes++;
	return true;
}

/*
 * The order matters: a change of owner clears setuid bits and capabilities, and an ACL, like the
 * mode, may take away the right to set other attributes.
 */
bool ck_local_apply(struct ck_local file, const ck_entry *entry, bool bare,
		    struct ck_losses *losses, GError **error)
{
	struct stat present;
	if (fstatat(file.fd, file.name ? file.name : "", &present,
		    AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0)
		return ck_fail_errno(error, "cannot examine it");

	mode_t mode = entry->mode & ALLPERMS;
	bool other_owner = present.st_uid != entry->uid || present.st_gid != entry->gid;
	if (other_owner && !apply_owner(file, entry, &present, &mode, losses, error))
		return false;
	if (!bare)
		remove_other_xattrs(file, entry->xattrs);
	if (entry->xattrs && !(apply_xattrs(file, entry->xattrs, false, losses, error) &&
			       apply_xattrs(file, entry->xattrs, true, losses, error)))
		return false;

	bool other_mode = (present.st_mode & ALLPERMS) != mode || entry->xattrs ||
			  (other_owner && (mode & (S_ISUID | S_ISGID)));
	if (other_mode && !S_ISLNK(entry->mode) && !apply_mode(file, mode, losses, error))
		return false;
	return (present.st_mtim.tv_sec == entry->mtime.tv_sec &&
		present.st_mtim.tv_nsec == entry->mtime.tv_nsec && !entry->has_atime) ||
	       apply_times(file, entry, losses, error);
}
