#include "core/ops/exclude.h"

#include "core/tree/tree.h"

#include <fnmatch.h>

struct pattern {
	char *glob;
	int flags;
	bool whole_path;
	bool directories_only;
};

static void clear_pattern(void *pattern)
{
	g_free(((struct pattern *)pattern)->glob);
}

static void add(GArray *excludes, struct pattern pattern, const char *glob)
{
	pattern.glob = g_strdup(glob);
	g_array_append_val(excludes, pattern);
}

/* What a shell completes is the path by way of the source, not from it. */
static void add_if_within(GArray *excludes, struct pattern pattern, const char *glob,
			  const char *source)
{
	g_autofree char *prefix = g_build_filename(source, "/", NULL);

	if (g_str_has_prefix(glob, prefix))
		add(excludes, pattern, glob + strlen(prefix));
}

GArray *ck_excludes_new(const char *const *globs, const char *source)
{
	GArray *excludes = g_array_new(false, false, sizeof(struct pattern));
	g_autofree char *absolute = g_canonicalize_filename(source, NULL);

	g_array_set_clear_func(excludes, clear_pattern);
	for (; globs && *globs; globs++) {
		bool directories_only = g_str_has_suffix(*globs, "/");
		g_autofree char *glob = g_strndup(*globs, strlen(*globs) - directories_only);
		struct pattern pattern = {
			.flags = strstr(glob, "**") ? 0 : FNM_PATHNAME,
			.whole_path = strchr(glob, '/'),
			.directories_only = directories_only,
		};

		add(excludes, pattern, glob + (g_str_has_prefix(glob, "./") ? 2 : *glob == '/'));
		add_if_within(excludes, pattern, glob, source);
		add_if_within(excludes, pattern, glob, absolute);
		add_if_within(excludes, pattern, glob, "**");
	}
	return excludes;
}

bool ck_excludes_match(const GArray *excludes, const char *parent, const char *name,
		       bool is_directory)
{
	g_autofree char *path = excludes->len ? ck_path_join(parent, name) : NULL;

	for (unsigned i = 0; i < excludes->len; i++) {
		const struct pattern *pattern = &g_array_index(excludes, struct pattern, i);

		if ((is_directory || !pattern->directories_only) &&
		    fnmatch(pattern->glob, pattern->whole_path ? path : name, pattern->flags) == 0)
			return true;
	}
	return false;
}
