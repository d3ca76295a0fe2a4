#include "tools/commands.h"

/* Only the mount knows whether a file beneath is still open for writing. */
static bool seal_in_mount(struct cli *cli, const ck_mounted *mounted, GError **error)
{
	/* For any other path, the directory that was located is one above it. */
	if (!g_file_test(cli->args[0], G_FILE_TEST_IS_DIR))
		return ck_fail(error, ENOTDIR, "%s is not a directory", cli->args[0]);
	if (!ck_control_seal(mounted->directory, error))
		return false;
	cli_announce(cli, "sealed", mounted->name);
	return true;
}

static bool run(struct cli *cli, GError **error)
{
	g_autoptr(ck_mounted) mounted = NULL;
	g_autofree char *path = NULL;

	if (!cli_locate(cli, cli->args[0], &mounted, error))
		return false;
	if (mounted)
		return seal_in_mount(cli, mounted, error);

	g_autoptr(ck_entry) entry = cli_find(cli, cli->args[0], &path, error);
	struct ck_change change = {CK_SEAL, .path = path};
	if (!entry || !ck_txn_apply(cli->repo->txn, &change, error))
		return false;
	cli_announce(cli, "sealed", path);
	return true;
}

const struct command command_seal = {
	.name = "seal",
	.synopsis = "DIR",
	.summary = "turn a directory into a checkpoint",
	.description =
		"Makes DIR a checkpoint: read-only, and listed in the history. Where DIR was "
		"written through a mount, give its path in that mount, which then refuses while "
		"a file beneath is still open for writing. "
		"A directory that holds checkpoints is refused.",
	.examples = "cp -a ~/state /mnt/ckpt/orders/chk-3 && ckptfs seal /mnt/ckpt/orders/chk-3",
	.least_args = 1,
	.most_args = 1,
	.run = run,
};
