#include "tools/help.h"

#define WIDTH 80
#define COMMAND_COLUMN 16
#define OPTION_COLUMN 28

const struct command help_overview = {
	.name = "COMMAND",
	.synopsis = "[OPTION...] [ARGUMENT...]",
	.summary = "a filesystem for checkpoints",
	.description =
		"ckptfs keeps checkpoints of directories in S3, HDFS or a plain directory, "
		"stores only what changed, and mounts them.\n"
		"A NAME is a path in the repository, or a path inside a mount of it. DIR/@latest "
		"stands for the newest checkpoint in DIR.",
	.examples = "export CKPTFS_REPO=/srv/ckpt\n"
		    "ckptfs init\n"
		    "ckptfs save /var/lib/orders orders/chk-1\n"
		    "ckptfs restore orders/@latest /restore",
};

char *help_option_form(const struct option_spec *spec)
{
	GString *form = g_string_new(NULL);

	if (spec->letter)
		g_string_append_printf(form, "-%c, ", spec->letter);
	g_string_append_printf(form, "--%s", spec->name);
	if (spec->value)
		g_string_append_printf(form, option_needs_value(spec) ? " %s" : "[=%s]",
				       spec->value);
	return g_string_free(form, false);
}

char *help_option_text(const struct option_spec *spec)
{
	return spec->initial ? g_strdup_printf("%s (default %s)", spec->help, spec->initial)
			     : g_strdup(spec->help);
}

char **help_synopses(const struct command *command)
{
	char **forms = g_strsplit(command->synopsis ?: " ", "\n", -1);

	for (char **form = forms; *form; form++) {
		g_autofree char *arguments = *form;

		*form = g_strchomp(g_strdup_printf("ckptfs %s %s", command->name, arguments));
	}
	return forms;
}

/* The cursor is in column `indent` already. */
static void print_wrapped(const char *text, int indent)
{
	g_auto(GStrv) words = g_strsplit(text, " ", -1);
	int column = indent;

	for (char **word = words; *word; word++) {
		if (column > indent && column + 1 + strlen(*word) > WIDTH)
			column = printf("\n%*s", indent, "") - 1;
		column += printf("%s%s", column > indent ? " " : "", *word);
	}
	putchar('\n');
}

static void print_item(const char *term, const char *text, int column)
{
	int used = printf("  %s", term);

	if (used + 2 > column)
		used = printf("\n") - 1;
	printf("%*s", column - used, "");
	print_wrapped(text, column);
}

static void print_options(const char *heading, const struct command *command)
{
	g_autoptr(GPtrArray) specs = command_options(command);

	if (specs->len)
		printf("\n%s:\n", heading);
	for (size_t i = 0; i < specs->len; i++) {
		g_autofree char *form = help_option_form(specs->pdata[i]);
		g_autofree char *text = help_option_text(specs->pdata[i]);

		print_item(form, text, OPTION_COLUMN);
	}
}

static void print_examples(const char *examples)
{
	g_auto(GStrv) lines = g_strsplit(examples, "\n", -1);

	puts("\nExamples:");
	for (char **line = lines; *line; line++)
		printf("  %s\n", *line);
}

void help_print(const struct command *command)
{
	const struct command *topic = command ?: &help_overview;
	g_auto(GStrv) forms = help_synopses(topic);
	g_auto(GStrv) paragraphs = g_strsplit(topic->description ?: topic->summary, "\n", -1);

	for (char **form = forms; *form; form++)
		printf("%s %s\n", form == forms ? "Usage:" : "      ", *form);
	for (char **paragraph = paragraphs; *paragraph; paragraph++) {
		putchar('\n');
		print_wrapped(*paragraph, 0);
	}
	if (!command) {
		puts("\nCommands:");
		for (const struct command *const *each = commands; *each; each++)
			print_item((*each)->name, (*each)->summary, COMMAND_COLUMN);
	}
	print_options(command ? "Options" : "Options of every command", command);
	print_examples(topic->examples);
	puts(command ? "\n`ckptfs help` lists the options that every command takes."
		     : "\n`ckptfs help COMMAND` says more about each.");
}
