#include "fs/mount.h"
#include "core/ops/mount/seal_rules.h"
#include "core/store/url.h"
#include "core/util/scope.h"
#include "tools/commands.h"
#include "tools/daemon.h"

#include <fcntl.h>

#define FUSE_DEVICE "/dev/fuse"

static bool holds(const char *directory, const char *path)
{
	g_autofree char *prefix = g_build_filename(directory, "/", NULL);

	return g_str_equal(directory, path) || g_str_has_prefix(path, prefix);
}

/* The mount would wait for itself. */
static bool check_apart(const char *mount_point, const char *what, const char *path, GError **error)
{
	g_autofree char *resolved = cli_resolve_local(path);

	if (holds(mount_point, resolved))
		return ck_fail(error, EINVAL, "cannot mount at %s: that would hide the %s, %s",
			       mount_point, what, path);
	return !holds(resolved, mount_point) ||
	       ck_fail(error, EINVAL, "cannot mount at %s: it lies inside the %s, %s", mount_point,
		       what, path);
}

static bool check_mount_point(const char *path, GError **error)
{
	struct stat status;

	if (ck_is_mount_point(path))
		return ck_fail(error, EBUSY, "%s is mounted already; run `ckptfs umount` first",
			       path);
	if (stat(path, &status) < 0)
		return ck_fail_errno(error, "cannot mount at %s", path);
	if (!S_ISDIR(status.st_mode))
		return ck_fail(error, ENOTDIR, "cannot mount at %s: it is not a directory", path);

	/* Where only root may open it, fusermount3 may still do so for a user. */
	CK_AUTO_FD int device = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);
	return device >= 0 || errno == EACCES ||
	       ck_fail(error, errno,
		       "cannot open " FUSE_DEVICE ": %s; `ckptfs save` and `restore` need no FUSE",
		       g_strerror(errno));
}

/* Also makes a directory repository's path absolute, since the daemon leaves for "/". */
static bool check_places(struct cli *cli, const char *mount_point, GError **error)
{
	g_auto(ck_url) url = {0};

	if (!check_mount_point(mount_point, error) || !ck_url_parse(cli->args[0], &url, error))
		return false;
	g_free(cli->options.repo);
	cli->options.repo = url.scheme == CK_SCHEME_DIRECTORY ? cli_resolve_local(url.path)
							      : g_strdup(cli->args[0]);
	if (url.scheme == CK_SCHEME_DIRECTORY &&
	    !check_apart(mount_point, "repository", cli->options.repo, error))
		return false;
	for (char **cache = cli_cache_directories(&cli->options); *cache; cache++)
		if (!check_apart(mount_point, "cache", *cache, error))
			return false;
	return true;
}

/* Returns those that libfuse is to get. The rest are for mount(8), or change nothing here. */
static GPtrArray *sort_kernel_options(char **given, struct ck_mount_options *options)
{
	static const char *const passed[] = {
		"allow_other", "allow_root", "auto_unmount", "suid",	"nosuid", "dev",
		"nodev",       "exec",	     "noexec",	     "noatime", NULL};
	GPtrArray *kept = g_ptr_array_new_null_terminated(1, NULL, true);

	for (; given && *given; given++) {
		if (g_str_equal(*given, "ro") || g_str_equal(*given, "rw"))
			options->read_only = g_str_equal(*given, "ro");
		options->shared |= g_str_has_prefix(*given, "allow_");
		if (g_strv_contains(passed, *given) || g_str_has_prefix(*given, "context="))
			g_ptr_array_add(kept, *given);
	}
	return kept;
}

static void on_ready(void *daemon)
{
	if (daemon)
		daemon_detach(daemon);
}

static bool serve(struct cli *cli, struct ck_mount_options *options, GError **error)
{
	const struct options *given = &cli->options;
	g_autoptr(GPtrArray) kernel_options = sort_kernel_options(given->kernel_options, options);
	g_autofree char *subdir =
		cli_open(cli, error) ? cli_resolve_name(cli, given->subdir ?: "", error) : NULL;

	if (!subdir)
		return false;
	options->url = given->repo;
	options->cache_directories = (const char *const *)given->cache_dirs;
	options->subdir = subdir;
	options->read_only |= given->offline;
	options->async = given->async;
	options->no_xattr = given->no_xattr;
	options->kernel_options = (const char *const *)kernel_options->pdata;
	options->chores = (struct ck_chores_options){
		.schedule = given->compaction != COMPACTION_OFF,
		.execute = given->compaction == COMPACTION_ONLINE,
		.every = given->compact_every,
		.compact = cli_compact_options(cli),
	};
	return ck_mount_run(cli->repo, options, error);
}

static bool run(struct cli *cli, GError **error)
{
	g_autofree char *mount_point = cli_resolve_local(cli->args[1]);
	g_autoptr(GPtrArray) rules =
		ck_seal_rules_new((const char *const *)cli->options.seal_rules, error);
	struct daemon daemon = {0};
	struct ck_mount_options options = {
		.mount_point = mount_point,
		.seal_rules = rules,
		.ready = on_ready,
		.context = cli->options.foreground ? NULL : &daemon,
	};

	if (!rules) {
		cli->failure_status = EXIT_USAGE;
		return false;
	}
	if (!*cli->args[1])
		return usage_fail(error, "the mount point is empty");
	if (!check_places(cli, mount_point, error) ||
	    (options.context && !daemon_fork(&daemon, error)))
		return false;

	bool served = serve(cli, &options, error);
	if (daemon.inherited)
		g_array_unref(daemon.inherited);
	else if (options.context && !served)
		g_warning("%s", (*error)->message);
	return served;
}

const struct command command_mount = {
	.name = "mount",
	.synopsis = "REPO DIR [-o OPTION,...] [-f]",
	.summary = "show the repository as a directory that programs read and write",
	.description =
		"Mounts REPO at DIR, and returns once it can be used. When close, fsync, mkdir, "
		"rename or unlink returns, the change is in the store. Renaming a directory X.tmp "
		"to X seals it as a checkpoint, and so do the renames with which Flink and Orbax "
		"commit.\n"
		"-o takes the options below without their dashes, and those of mount(8), such as "
		"ro and allow_other. In the background, the mount logs to syslog.",
	.examples = "ckptfs mount s3://bucket/prod /mnt/ckpt\n"
		    "ckptfs mount /srv/ckpt /mnt/orders -o ro,subdir=orders\n"
		    "ckptfs mount s3://bucket/flink /mnt/flink -o noxattr,compaction=schedule",
	.options = "options foreground async noxattr subdir seal-on compaction compact-every "
		   "keep-deleted grace no-deltas uploads",
	.least_args = 2,
	.most_args = 2,
	.run = run,
};
