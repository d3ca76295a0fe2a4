#include "tools/commands.h"

static bool run(struct cli *cli, GError **error)
{
	g_autofree char *source = NULL;
	g_autoptr(ck_entry) entry = cli_find(cli, cli->args[0], &source, error);
	g_autofree char *destination = entry ? cli_resolve(cli, cli->args[1], error) : NULL;
	struct ck_change change = {
		.kind = CK_CLONE,
		.flags = CK_MAKE_PARENTS,
		.path = source,
		.destination = destination,
	};

	if (!destination)
		return false;
	if (entry->directory.seal.state == CK_PARTIAL)
		return ck_fail(error, EINVAL, "%s is partly deleted: `ckptfs undelete` it first",
			       source);
	if (!ck_txn_apply(cli->repo->txn, &change, error))
		return false;
	cli_announce(cli, "created", destination);
	return true;
}

const struct command command_clone = {
	.name = "clone",
	.synopsis = "NAME DEST",
	.summary = "make a writable copy inside the repository",
	.description =
		"DEST becomes a copy of NAME that is not sealed, and that a mount can change. "
		"No data moves, whatever the size.",
	.examples = "ckptfs clone orders/@latest scratch/orders",
	.options = "sealed-only",
	.least_args = 2,
	.most_args = 2,
	.run = run,
};
