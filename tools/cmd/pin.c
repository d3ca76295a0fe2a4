#include "tools/commands.h"

static bool set_pin(struct cli *cli, enum ck_change_kind kind, const char *done, GError **error)
{
	g_autofree char *path = NULL;
	g_autoptr(ck_entry) entry = cli_find(cli, cli->args[0], &path, error);

	if (!entry ||
	    !ck_txn_apply(cli->repo->txn, &(struct ck_change){.kind = kind, .path = path}, error))
		return false;
	cli_announce(cli, done, path);
	return true;
}

static bool run_pin(struct cli *cli, GError **error)
{
	return set_pin(cli, CK_PIN, "pinned", error);
}

static bool run_unpin(struct cli *cli, GError **error)
{
	return set_pin(cli, CK_UNPIN, "unpinned", error);
}

const struct command command_pin = {
	.name = "pin",
	.synopsis = "NAME",
	.summary = "protect a checkpoint from deletion",
	.description = "Until it is unpinned, the checkpoint cannot be deleted: not by `ckptfs "
		       "forget`, by a retention policy, or through a mount.",
	.examples = "ckptfs pin orders/@latest",
	.options = "sealed-only",
	.least_args = 1,
	.most_args = 1,
	.run = run_pin,
};

const struct command command_unpin = {
	.name = "unpin",
	.synopsis = "NAME",
	.summary = "let a pinned checkpoint be deleted again",
	.examples = "ckptfs unpin orders/chk-1",
	.options = "sealed-only",
	.least_args = 1,
	.most_args = 1,
	.run = run_unpin,
};
