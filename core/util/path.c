#include "core/util/path.h"

#include <glib.h>

char *ck_path_join(const char *directory, const char *name)
{
	return g_strconcat(directory, *directory && *name ? "/" : "", name, NULL);
}

char *ck_path_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	return g_strndup(path, slash ? slash - path : 0);
}
