#include "tools/checkpoints.h"
#include "tools/commands.h"

static bool run(struct cli *cli, GError **error)
{
	g_autofree char *directory = cli_resolve(cli, cli->args[0], error);
	g_autofree char *path =
		directory ? ck_history_latest(cli->repo, directory, cli->options.sealed_only, error)
			  : NULL;
	g_autoptr(ck_entry) entry = path ? ck_history_find(cli->repo, path, error) : NULL;

	if (!entry)
		return false;

	g_autofree char *in_mount =
		cli->mount_point ? g_build_filename(cli->args[0], entry->name, NULL) : NULL;
	/* The mount's listings may be a second older than what was just read. */
	if (in_mount && !cli->options.offline && !ck_control_sync(cli->mount_point, error))
		return false;
	if (cli->options.json)
		print_json(json_with_name(checkpoint_json(&(struct ck_checkpoint){path, entry}),
					  "path", in_mount));
	else
		print_name(in_mount ?: path);
	return true;
}

const struct command command_latest = {
	.name = "latest",
	.synopsis = "DIR",
	.summary = "print the newest checkpoint in a directory",
	.description =
		"Prints the newest sealed child of DIR: as a path in the mount if DIR is one, "
		"else as a name in the repository. Other commands take DIR/@latest for it.\n"
		"It fails rather than give old state if a newer sibling is not sealed, unless "
		"that has a temporary name such as *.tmp, or DIR belongs to a Flink job.",
	.examples = "ckptfs latest orders\n"
		    "cp -a \"$(ckptfs latest /mnt/ckpt/orders)\" /restore",
	.options = "sealed-only",
	.least_args = 1,
	.most_args = 1,
	.run = run,
};
