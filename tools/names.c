/* From what a user typed to a path in the repository. */
#include "core/ops/history.h"
#include "tools/cli.h"

#include <unistd.h>

char *cli_resolve_local(const char *path)
{
	char *resolved = realpath(path, NULL);
	if (resolved)
		return resolved;

	g_autofree char *absolute = g_canonicalize_filename(path, NULL);
	g_autofree char *parent = g_path_get_dirname(absolute);
	g_autofree char *name = g_path_get_basename(absolute);
	g_autofree char *above = cli_resolve_local(parent);
	return g_build_filename(above, name, NULL);
}

static char *descend(struct cli *cli, const char *directory, const char *name, GError **error)
{
	if (g_str_equal(name, "@latest"))
		return ck_history_latest(cli->repo, directory, cli->options.sealed_only, error);
	return ck_name_check(name, error) ? ck_path_join(directory, name) : NULL;
}

char *cli_resolve_name(struct cli *cli, const char *name, GError **error)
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

/*
 * "orders/chk-1" could be a path from the working directory or from the top of the repository. It
 * is the first if there is such an "orders", or if nothing else says which repository is meant.
 */
static bool may_be_local(const struct cli *cli, const char *name)
{
	g_autofree char *first = g_strndup(name, strcspn(name, "/"));

	if (g_path_is_absolute(name) || cli->names_are_local || !cli->options.repo)
		return true;
	return options_origin(&cli->options, "repo") != FROM_FLAG &&
	       (g_str_equal(first, "@latest") || access(first, F_OK) == 0);
}

bool cli_locate(struct cli *cli, const char *name, ck_mounted **mounted, GError **error)
{
	*mounted = NULL;
	/* An unset shell variable must not come to mean the whole repository. */
	if (name && !*name)
		return usage_fail(error, "a name is empty: the top of the repository is /");
	if (name && g_regex_match_simple("^\\w+://", name, G_REGEX_RAW, 0))
		return usage_fail(error, "a name cannot be a URL: give the repository with --repo, "
					 "and then a name in it, such as orders/chk-1");
	if (may_be_local(cli, name ?: "") && !ck_control_locate(name ?: ".", mounted, error))
		return false;
	cli->names_are_local |= *mounted && !g_path_is_absolute(name ?: "");
	return true;
}

/* Unlike the directories beneath it, the top cannot be deleted by the command. */
static char *top_of_mount(const char *directory)
{
	char *top = g_strdup(directory);

	while (!ck_is_mount_point(top) && !g_str_equal(top, "/")) {
		g_autofree char *child = top;

		top = g_path_get_dirname(child);
	}
	return top;
}

/* One address can mean two stores, since the mount may have another S3 endpoint than we have. */
static bool check_same_store(ck_repo *repo, const char *mount_point, GError **error)
{
	json_auto_t *status = ck_control_status(mount_point, error);
	json_auto_t *ours = json_text(ck_store_location(repo->data.store));
	const json_t *theirs = json_object_get(status, "repository");

	return status && (json_equal(ours, theirs) ||
			  usage_fail(error, "%s is a mount of %s, not of %s", mount_point,
				     json_string_value(theirs), json_string_value(ours)));
}

static void adopt_repository(struct options *options, const ck_mounted *mounted)
{
	g_free(options->repo);
	options->repo = g_strdup(mounted->url);
	options->offline |= mounted->offline;
	if (!options->cache_dirs && *mounted->cache_directories)
		options->cache_dirs = g_strdupv(mounted->cache_directories);
}

/* Opens the mount's repository, as it is once the mount has committed all that it was told. */
static bool follow_mount(struct cli *cli, const ck_mounted *mounted, GError **error)
{
	g_autofree char *earlier = cli->mount_point;
	bool was_open = cli->repo;

	cli->mount_point = top_of_mount(mounted->directory);
	if (g_strcmp0(earlier, cli->mount_point) == 0)
		return true;
	if (!was_open && options_origin(&cli->options, "repo") != FROM_FLAG)
		adopt_repository(&cli->options, mounted);

	bool online = !cli->options.offline;
	if (online && !ck_control_drain(cli->mount_point, error))
		return false;
	return cli_open(cli, error) && check_same_store(cli->repo, cli->mount_point, error) &&
	       (!online || !was_open || ck_log_refresh(cli->repo->data.log, 0, error));
}

/* Else, while nothing is mounted, "/mnt/ckpt/x" would be saved where no one will look for it. */
static bool check_not_local(ck_repo *repo, const char *name, GError **error)
{
	if (!name || !g_path_is_absolute(name))
		return true;

	const char *relative = name + strspn(name, "/");
	g_autofree char *first = g_strndup(relative, strcspn(relative, "/"));
	g_autofree char *local = g_strconcat("/", first, NULL);
	if (!ck_name_check(first, NULL) || access(local, F_OK) != 0)
		return true;

	g_autoptr(GError) failure = NULL;
	g_autoptr(ck_entry) entry = ck_history_find(repo, first, &failure);
	return entry || !ck_error_is(failure, ENOENT) ||
	       ck_fail(error, ENOENT,
		       "%s is not in a ckptfs mount; give a repository with --repo, and a "
		       "name in it without the first slash",
		       name);
}

char *cli_resolve(struct cli *cli, const char *name, GError **error)
{
	g_autoptr(ck_mounted) mounted = NULL;

	if (!cli_locate(cli, name, &mounted, error) ||
	    !(mounted ? follow_mount(cli, mounted, error) : cli_open(cli, error)) ||
	    (!mounted && !check_not_local(cli->repo, name, error)))
		return NULL;
	return cli_resolve_name(cli, mounted ? mounted->name : name ?: "", error);
}

ck_entry *cli_find(struct cli *cli, const char *name, char **path, GError **error)
{
	g_autofree char *resolved = cli_resolve(cli, name, error);
	ck_entry *entry = resolved ? ck_history_find(cli->repo, resolved, error) : NULL;

	if (!entry && resolved && g_regex_match_simple("[/@]latest(/|$)", resolved, G_REGEX_RAW, 0))
		suggest(error, ENOENT, "the newest checkpoint in DIR is DIR/@latest");
	if (entry && path)
		*path = g_steal_pointer(&resolved);
	return entry;
}
