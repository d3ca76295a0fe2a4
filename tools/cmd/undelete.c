#include "tools/commands.h"

/* The one with this id, or else the last to be deleted under this name. */
static const struct ck_checkpoint *choose(GPtrArray *trash, const char *name)
{
	for (size_t i = trash->len; i-- > 0;) {
		const struct ck_checkpoint *deleted = trash->pdata[i];

		if (g_str_equal(deleted->path, name) || g_str_equal(deleted->entry->name, name))
			return deleted;
	}
	return NULL;
}

static bool run(struct cli *cli, GError **error)
{
	g_autofree char *name = cli_resolve(cli, cli->args[0], error);
	g_autoptr(GPtrArray) trash = name ? ck_history_trash(cli->repo, "", error) : NULL;
	g_autofree char *destination = NULL;

	if (!trash || (cli->args[1] && !(destination = cli_resolve(cli, cli->args[1], error))))
		return false;

	const struct ck_checkpoint *deleted = choose(trash, name);
	if (!deleted)
		return ck_fail(error, ENOENT, "%s is not in the trash: see `ckptfs list --deleted`",
			       name);

	struct ck_change change = {
		.kind = CK_UNDELETE,
		.flags = CK_MAKE_PARENTS,
		.path = deleted->entry->name,
		.destination = destination,
	};
	if (!ck_txn_apply(cli->repo->txn, &change, error))
		return false;
	cli_announce(cli, "undeleted", destination ?: deleted->path);
	return true;
}

const struct command command_undelete = {
	.name = "undelete",
	.synopsis = "NAME [DEST]",
	.summary = "bring a checkpoint back from the trash",
	.description =
		"Brings back the checkpoint that was last deleted under NAME, whole, where it "
		"was or as DEST. NAME may also be an ID from `ckptfs list --deleted`.",
	.examples = "ckptfs undelete orders/chk-1\n"
		    "ckptfs undelete orders/chk-1 rescued/chk-1",
	.least_args = 1,
	.most_args = 2,
	.run = run,
};
