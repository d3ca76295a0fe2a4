#include "fs/control.h"

#include "core/util/scope.h"
#include "fs/protocol.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Columns of /proc/self/mountinfo. */
enum column {
	DEVICE = 2,
	MOUNT_POINT = 4,
};

static bool mount_table_has(enum column column, const char *value)
{
	g_autofree char *table = NULL;
	if (!g_file_get_contents("/proc/self/mountinfo", &table, NULL, NULL))
		return false;

	g_auto(GStrv) lines = g_strsplit(table, "\n", -1);
	for (char **line = lines; *line; line++) {
		if (!strstr(*line, " - fuse." CK_SUBTYPE " "))
			continue;

		g_auto(GStrv) fields = g_strsplit(*line, " ", -1);
		g_autofree char *field = g_strcompress(fields[column]);
		if (g_str_equal(field, value))
			return true;
	}
	return false;
}

bool ck_is_mount_point(const char *path)
{
	return mount_table_has(MOUNT_POINT, path);
}

/* To another filesystem, our ioctls might mean something else. */
static bool is_ours(dev_t device)
{
	g_autofree char *number = g_strdup_printf("%u:%u", major(device), minor(device));

	return mount_table_has(DEVICE, number);
}

static GBytes *ask(const char *directory, enum ck_request request, GError **error)
{
	CK_AUTO_FD int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct ck_answer answer = {0};
	struct statx status;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) < 0) {
		ck_set_errno_error(error, "cannot open %s", directory);
		return NULL;
	}
	if (!is_ours(makedev(status.stx_dev_major, status.stx_dev_minor))) {
		ck_fail(error, EINVAL, "%s is not in a ckptfs mount", directory);
		return NULL;
	}
	if (ioctl(fd, CK_IOCTL(request), &answer) < 0) {
		ck_set_errno_error(error, "the mount at %s does not answer", directory);
		return NULL;
	}

	int size = (int)MIN(answer.size, sizeof(answer.bytes));
	if (answer.code) {
		ck_fail(error, answer.code, "%.*s", size, answer.bytes);
		return NULL;
	}
	return g_bytes_new(answer.bytes, size);
}

static bool tell(const char *directory, enum ck_request request, GError **error)
{
	g_autoptr(GBytes) answer = ask(directory, request, error);

	return answer != NULL;
}

void ck_mounted_free(ck_mounted *mounted)
{
	if (!mounted)
		return;

	g_free(mounted->url);
	g_strfreev(mounted->cache_directories);
	g_free(mounted->name);
	g_free(mounted->directory);
	g_free(mounted);
}

/* Cuts `path` down to a directory that exists, and moves what it cuts off to `rest`. */
static bool find_directory(GString *path, GString *rest, struct stat *status)
{
	while (stat(path->str, status) < 0 || !S_ISDIR(status->st_mode)) {
		const char *slash = strrchr(path->str, '/');
		if (path->len == 1)
			return false;

		if (slash[1] && !g_str_equal(slash, "/."))
			g_string_prepend(rest, slash);
		g_string_truncate(path, MAX(slash - path->str, 1));
	}
	return true;
}

bool ck_control_locate(const char *path, ck_mounted **mounted, GError **error)
{
	g_autofree char *here = g_get_current_dir();
	g_autofree char *absolute = g_build_filename(*path == '/' ? "/" : here, path, NULL);
	g_autoptr(GString) directory = g_string_new(absolute);
	g_autoptr(GString) rest = g_string_new("");
	struct stat status;

	*mounted = NULL;
	if (!find_directory(directory, rest, &status) || !is_ours(status.st_dev))
		return true;

	g_autoptr(ck_mounted) found = g_new0(ck_mounted, 1);
	found->directory = realpath(directory->str, NULL);
	if (!found->directory)
		return ck_fail_errno(error, "cannot resolve %s", directory->str);

	g_autoptr(GBytes) answer = ask(found->directory, CK_ASK_PLACE, error);
	if (!answer)
		return false;

	g_autoptr(GVariant) place =
		g_variant_new_from_bytes(G_VARIANT_TYPE(CK_PLACE_TYPE), answer, false);
	g_autofree char *name = NULL;
	guint32 user;
	gboolean offline;
	g_variant_get(place, CK_PLACE_FORMAT, &found->url, &found->cache_directories, &name, &user,
		      &offline);
	found->name = g_strconcat(name, rest->str + (!*name && rest->len), NULL);
	found->offline = offline;
	if (user != geteuid()) {
		g_strfreev(found->cache_directories);
		found->cache_directories = g_new0(char *, 1);
	}
	*mounted = g_steal_pointer(&found);
	return true;
}

bool ck_control_drain(const char *directory, GError **error)
{
	return tell(directory, CK_ASK_DRAIN, error);
}

bool ck_control_sync(const char *directory, GError **error)
{
	return tell(directory, CK_ASK_SYNC, error);
}

bool ck_control_seal(const char *directory, GError **error)
{
	return tell(directory, CK_ASK_SEAL, error);
}

json_t *ck_control_status(const char *directory, GError **error)
{
	g_autoptr(GBytes) answer = ask(directory, CK_ASK_STATUS, error);
	if (!answer)
		return NULL;

	json_t *status =
		json_loadb(g_bytes_get_data(answer, NULL), g_bytes_get_size(answer), 0, NULL);
	if (!status)
		ck_fail(error, EPROTO, "the mount at %s gave a garbled status", directory);
	return status;
}

bool ck_control_settle(const char *directory, pid_t *daemon, GError **error)
{
	g_autoptr(GBytes) answer = ask(directory, CK_ASK_SETTLE, error);
	if (!answer)
		return false;

	size_t size;
	const struct ck_daemon *ids = g_bytes_get_data(answer, &size);
	*daemon = size == sizeof(*ids) && ids->caller == gettid() ? ids->pid : 0;
	return true;
}
