/* From what a user typed to a path in the repository. */
#include "core/ops/history.h"
#include "tools/cli.h"

static char *descend(struct cli *cli, const char *directory, const char *name, GError **error)
{
	if (g_str_equal(name, "@latest"))
		return ck_history_latest(cli->repo, directory, cli->options.sealed_only, error);
	return ck_name_check(name, error) ? ck_path_join(directory, name) : NULL;
}

static char *resolve_parts(struct cli *cli, const char *name, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(name, "/", -1);
	char *path = g_strdup("");

	for (char **part = parts; path && *part; part++) {
		if (**part && !g_str_equal(*part, ".")) {
			g_autofree char *directory = path;

			path = descend(cli, directory, *part, error);
		}
	}
	return path;
}

char *cli_resolve(struct cli *cli, const char *name, GError **error)
{
	return cli_open(cli, error) ? resolve_parts(cli, name ?: "", error) : NULL;
}

ck_entry *cli_find(struct cli *cli, const char *name, char **path, GError **error)
{
	g_autofree char *resolved = cli_resolve(cli, name, error);
	ck_entry *entry = resolved ? ck_history_find(cli->repo, resolved, error) : NULL;

	if (entry && path)
		*path = g_steal_pointer(&resolved);
	return entry;
}
