#include "tools/textfile.h"
#include "core/util/io.h"
#include "core/util/scope.h"

#include <fcntl.h>

#define MOST_BYTES (64 * CK_KIB)

GBytes *textfile_bytes(const char *path, GError **error)
{
	CK_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	g_autofree char *bytes = g_malloc(MOST_BYTES + 1);
	ssize_t size = fd < 0 ? -1 : ck_io_read(fd, bytes, MOST_BYTES + 1, CK_IO_STREAM);

	if (size < 0)
		ck_fail_errno(error, "cannot read %s", path);
	else if ((size_t)size > MOST_BYTES)
		ck_fail(error, EFBIG, "%s is larger than %zu KiB", path, MOST_BYTES / CK_KIB);
	else
		return g_bytes_new_take(g_steal_pointer(&bytes), size);
	return NULL;
}

char **textfile_lines(const char *path, GError **error)
{
	g_autoptr(GBytes) bytes = textfile_bytes(path, error);
	if (!bytes)
		return NULL;

	size_t size;
	const char *contents = g_bytes_get_data(bytes, &size);
	g_autoptr(GString) text = g_string_new_len(contents, (ssize_t)size);

	if (strlen(text->str) != size) {
		ck_fail(error, EINVAL, "%s is not plain text: save it as UTF-8", path);
		return NULL;
	}
	if (g_str_has_prefix(text->str, "\xef\xbb\xbf"))
		g_string_erase(text, 0, 3);
	g_string_replace(text, "\r\n", "\n", 0);
	return g_strsplit_set(text->str, "\r\n", -1);
}
