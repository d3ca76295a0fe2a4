/* Both shells get a `case` on the command's words, with a branch for each command. */
#include "tools/manual/manual.h"

static GPtrArray *all_options(const struct command *command)
{
	GPtrArray *specs = command_options(command);

	g_ptr_array_extend_and_steal(specs, command_options(NULL));
	return specs;
}

static bool takes_path(const struct option_spec *spec)
{
	return spec->type == OPTION_PATH || spec->type == OPTION_PATHS || spec->type == OPTION_TEXT;
}

static void put_bash_branch(GString *out, const struct command *command)
{
	g_autoptr(GPtrArray) specs = all_options(command);

	g_string_append_printf(out, "\t' %s ') options='", command->name);
	for (size_t i = 0; i < specs->len; i++)
		g_string_append_printf(out, "--%s ", ((struct option_spec *)specs->pdata[i])->name);
	g_string_append(out, "' ;;\n");
}

void manual_write_bash(GString *out)
{
	g_string_append(out, "# shellcheck shell=bash\n"
			     "_ckptfs() {\n"
			     "\tlocal word=$2 options='' choices='' typed=' ' each commands=(");
	for (const struct command *const *command = commands; *command; command++)
		g_string_append_printf(out, " '%s'", (*command)->name);
	g_string_append(out, " )\n"
			     "\t# The first words that begin a command are the command.\n"
			     "\tfor each in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
			     "\t\t[[ $(printf '| %s ' \"${commands[@]}\") != *\"|$typed$each \"* "
			     "]] || typed+=\"$each \"\n"
			     "\tdone\n"
			     "\tcase $typed in\n");
	for (const struct command *const *command = commands; *command; command++)
		put_bash_branch(out, *command);
	g_string_append(out, "\t*)\n"
			     "\t\toptions='--help --version'\n"
			     "\t\tfor each in \"${commands[@]/#/ }\"; do\n"
			     "\t\t\t[[ $each != \"$typed\"* ]] || { each=${each#\"$typed\"}; "
			     "choices+=\" ${each%% *}\"; }\n"
			     "\t\tdone ;;\n"
			     "\tesac\n"
			     "\tcase $3 in\n");
	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		g_autofree char *choices = g_strdelimit(g_strdup(spec->value ?: ""), "|", ' ');

		if (spec->type == OPTION_CHOICE)
			g_string_append_printf(out, "\t--%s) choices='%s' ;;\n", spec->name,
					       choices);
	}
	g_string_append(
		out, "\t-r | --repo) choices='' ;;\n"
		     "\tesac\n"
		     "\t[[ $word != -* ]] || choices=$options\n"
		     "\tmapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\" | sort -u)\n"
		     "}\n"
		     "complete -o default -F _ckptfs ckptfs\n");
}

static void put_zsh_option(GString *out, const struct option_spec *spec)
{
	g_autofree char *value = g_strdelimit(g_strdup(spec->value ?: ""), "|", ' ');
	g_autoptr(GString) help = g_string_new(spec->help);
	bool repeats = spec->type == OPTION_REPEATED || spec->type == OPTION_LIST;
	bool has_value = option_needs_value(spec);

	g_string_replace(help, "'", "'\\''", 0);
	g_string_append(out, repeats ? " \\\n\t\t'*'" : " \\\n\t\t");
	if (spec->letter)
		g_string_append_printf(out, "{-%c%s,", spec->letter, has_value ? "+" : "");
	g_string_append_printf(out, "--%s%s%s'[%s]", spec->name, has_value ? "=" : "",
			       spec->letter ? "}" : "", help->str);
	if (spec->type == OPTION_CHOICE)
		g_string_append_printf(out, ":%s:(%s)", spec->name, value);
	else if (has_value)
		g_string_append_printf(out, ":%s:%s", value, takes_path(spec) ? "_files" : " ");
	g_string_append_c(out, '\'');
}

static void put_zsh_branch(GString *out, const struct command *command)
{
	g_autoptr(GPtrArray) specs = all_options(command);

	g_string_append_printf(out, "'%s '*)\n\t_arguments -s -S", command->name);
	for (size_t i = 0; i < specs->len; i++)
		put_zsh_option(out, specs->pdata[i]);
	g_string_append(out, " \\\n\t\t'*:name:_files' ;;\n");
}

void manual_write_zsh(GString *out)
{
	g_string_append(out, "#compdef ckptfs\n"
			     "local typed=${words[2,CURRENT-1]}\n"
			     "typed=${typed:+$typed }\n"
			     "case $typed in\n");
	for (const struct command *const *command = commands; *command; command++)
		put_zsh_branch(out, *command);
	g_string_append(out, "*)\n\tlocal -aU next=(\n");
	for (const struct command *const *command = commands; *command; command++) {
		g_autofree char *entry =
			g_strjoin(":", (*command)->name, (*command)->summary, NULL);
		g_autofree char *quoted = g_shell_quote(entry);

		g_string_append_printf(out, "\t\t%s\n", quoted);
	}
	g_string_append(out, "\t)\n"
			     "\t# Of the commands that start as typed, offer the next word.\n"
			     "\tnext=(${${(M)next:#$typed*}#$typed})\n"
			     "\tnext=(${next/(#b)([a-z]##) [a-z]##:*/$match[1]})\n"
			     "\t_describe command next ;;\n"
			     "esac\n");
}
