#include "tools/commands.h"

static bool run(struct cli *cli, GError **error)
{
	if (cli->options.json)
		print_json(
			json_pack("{ss si}", "version", CK_VERSION, "format", CK_FORMAT_VERSION));
	else
		print_line("ckptfs %s (repository format %d)", CK_VERSION, CK_FORMAT_VERSION);
	return true;
}

const struct command command_version = {
	.name = "version",
	.summary = "show the version of ckptfs, and of the format that it writes",
	.examples = "ckptfs --version",
	.run = run,
};
