#include "tools/manual/manual.h"

char *manual_page_name(const struct command *command)
{
	return g_strdelimit(g_strjoin(" ", "ckptfs", command ? command->name : NULL, NULL), " ",
			    '-');
}

/* One line of text, in which roff finds no request, and that can be copied to a shell. */
static void put(GString *out, const char *before, const char *text, const char *after)
{
	static const char *const escapes[][2] = {
		{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}, {"~", "\\(ti"},
	};
	g_autoptr(GString) line = g_string_new(text);

	for (size_t i = 0; i < G_N_ELEMENTS(escapes); i++)
		g_string_replace(line, escapes[i][0], escapes[i][1], 0);
	g_string_append_printf(out, "%s\\&%s%s\n", before, line->str, after);
}

static void put_item(GString *out, const char *term, const char *text)
{
	put(out, ".TP\n\\fB", term, "\\fR");
	put(out, "", text, "");
}

static void put_verbatim(GString *out, const char *section, char **lines)
{
	g_string_append_printf(out, ".SH %s\n.nf\n", section);
	for (; *lines; lines++)
		put(out, "", *lines, "");
	g_string_append(out, ".fi\n");
}

static void put_options(GString *out, const struct command *command)
{
	g_autoptr(GPtrArray) specs = command_options(command);

	g_string_append(out, specs->len ? ".SH OPTIONS\n" : "");
	for (size_t i = 0; i < specs->len; i++) {
		const struct option_spec *spec = specs->pdata[i];
		g_autofree char *form = help_option_form(spec);
		g_autofree char *text = help_option_text(spec);
		g_autofree char *variable = option_variable(spec);

		put_item(out, form, text);
		if (option_is_setting(spec))
			put(out, "[", variable, "]");
	}
}

static void put_overview(GString *out)
{
	g_string_append(out, ".SH COMMANDS\n");
	for (const struct command *const *command = commands; *command; command++)
		put_item(out, (*command)->name, (*command)->summary);
	put_options(out, NULL);
	put(out, ".SH ENVIRONMENT\n",
	    "An option that is shown with a variable can be set through it. Flags beat the "
	    "environment, which beats the config file. CKPTFS_CONFIG names that file, "
	    "CKPTFS_PASSWORD holds a password, and NO_COLOR turns colour off. S3 uses the AWS_* "
	    "variables.",
	    "");
	g_string_append(out, ".SH FILES\n");
	put_item(
		out, "~/.config/ckptfs/config, else /etc/ckptfs/config",
		"Lines such as \"repo = s3://bucket/prod\", for the options that have a variable.");
	put_item(out, "~/.cache/ckptfs",
		 "All local state. It can be deleted while ckptfs is not running.");
	g_string_append(out, ".SH EXIT STATUS\n");
	put_item(out, "0", "success");
	put_item(out, "1", "failure");
	put_item(out, "2", "a wrong command, option or value");
	put_item(out, "3", "verify found damage");
	put_item(out, "4", "the store did not answer");
	put_item(out, "128+N", "ended by signal N");
}

void manual_write_page(GString *out, const struct command *command)
{
	const struct command *topic = command ?: &help_overview;
	g_autofree char *name = manual_page_name(command);
	g_autofree char *title = g_ascii_strup(name, -1);
	g_autofree char *purpose = g_strjoin(" - ", name, topic->summary, NULL);
	g_auto(GStrv) synopses = help_synopses(topic);
	g_auto(GStrv) paragraphs = g_strsplit(topic->description ?: topic->summary, "\n", -1);
	g_auto(GStrv) examples = g_strsplit(topic->examples, "\n", -1);

	g_string_append_printf(out, ".TH %s 1 \"\" \"ckptfs %s\"\n.nh\n.ad l\n", title, CK_VERSION);
	put(out, ".SH NAME\n", purpose, "");
	put_verbatim(out, "SYNOPSIS", synopses);
	for (char **paragraph = paragraphs; *paragraph; paragraph++)
		put(out, paragraph == paragraphs ? ".SH DESCRIPTION\n" : ".PP\n", *paragraph, "");
	if (command)
		put_options(out, command);
	else
		put_overview(out);
	put_verbatim(out, "EXAMPLES", examples);
	put(out, ".SH SEE ALSO\n",
	    command ? "ckptfs(1), for the options that every command takes"
		    : "A page for each command, such as ckptfs-save(1) and ckptfs-key-add(1)",
	    "");
}
