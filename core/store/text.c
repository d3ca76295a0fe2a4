#include "core/store/text.h"

#include "core/util/io.h"
#include "core/util/scope.h"

#include <fcntl.h>

#define FILE_LIMIT CK_MIB
#define EXCERPT_LIMIT 300
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *ck_text_trim(const char *text)
{
	g_autofree char *copy = g_strdup(text);

	return copy && *g_strstrip(copy) ? g_steal_pointer(&copy) : NULL;
}

char *ck_text_variable(const char *name)
{
	return ck_text_trim(g_getenv(name));
}

char **ck_text_child_environment(void)
{
	return g_environ_unsetenv(g_get_environ(), "CKPTFS_PASSWORD");
}

char *ck_text_read(const char *path, GError **error)
{
	CK_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	g_autofree char *text = g_malloc(FILE_LIMIT + 1);
	ssize_t size = fd < 0 ? -1 : ck_io_read(fd, text, FILE_LIMIT + 1, CK_IO_STREAM);

	if (size < 0) {
		ck_fail_errno(error, "cannot read %s", path);
		return NULL;
	}
	if ((size_t)size > FILE_LIMIT || memchr(text, '\0', size)) {
		ck_fail(error, EINVAL, "%s must be UTF-8 text of at most 1 MiB", path);
		return NULL;
	}
	text[size] = '\0';
	return g_strdup(g_strstrip(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? 3 : 0)));
}

char *ck_text_excerpt(const char *text)
{
	char *excerpt = g_strndup(text, MIN(strcspn(text, "\r\n"), EXCERPT_LIMIT));

	for (char *at = excerpt; *at; at++)
		if (!g_ascii_isprint(*at))
			*at = '?';
	return excerpt;
}

json_t *ck_text_parse_json(GBytes *bytes)
{
	return json_loadb(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), 0, NULL);
}

const char *ck_text_member(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}
