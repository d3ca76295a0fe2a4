/* Telling the user what a command did. */
#include "tools/cli.h"

void cli_summary(struct cli *cli, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (!cli->options.quiet && !cli->options.json)
		print_line("%s", line);
}

void cli_announce(struct cli *cli, const char *done, const char *path)
{
	if (cli->options.json)
		print_json(json_with_name(json_object(), "name", path));
	cli_summary(cli, "%s %s", done, path);
}
