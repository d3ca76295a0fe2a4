#include "tools/help.h"
#include "tools/commands.h"

/* "cache" shows every command that starts with that word. */
static bool run(struct cli *cli, GError **error)
{
	g_autofree char *topic = g_strjoinv(" ", cli->args);
	g_autofree char *group = g_strconcat(topic, " ", NULL);
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	unsigned shown = 0;

	if (!cli->arg_count) {
		help_print(NULL);
		return true;
	}
	for (const struct command *const *command = commands; *command; command++) {
		const char *name = (*command)->name;

		if (g_str_equal(name, topic) || g_str_has_prefix(name, group)) {
			fputs(shown++ ? "\n" : "", stdout);
			help_print(*command);
		}
		g_ptr_array_add(names, (void *)name);
	}
	return shown || usage_fail_unknown(error, "command", "", topic, names, NULL);
}

const struct command command_help = {
	.name = "help",
	.synopsis = "[COMMAND]",
	.summary = "show how to use a command",
	.examples = "ckptfs help forget",
	.most_args = 2,
	.run = run,
};
