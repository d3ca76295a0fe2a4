#include "core/ops/restore.h"
#include "tools/commands.h"

#include <unistd.h>

static bool run(struct cli *cli, GError **error)
{
	g_autofree char *path = NULL;
	g_autoptr(ck_entry) entry = cli_find(cli, cli->args[0], &path, error);

	return entry && ck_cat(cli->repo, path, entry, STDOUT_FILENO, error);
}

const struct command command_cat = {
	.name = "cat",
	.synopsis = "NAME/PATH",
	.summary = "write one file to the standard output",
	.description = "Every byte is verified before it is written. If the file cannot be read to "
		       "its end, the output stops short and the exit status is not 0.",
	.examples = "ckptfs cat dumps/@latest/orders.sql | psql orders",
	.options = "sealed-only",
	.least_args = 1,
	.most_args = 1,
	.run = run,
};
