/* The command line: options may stand anywhere, before the command too. */
#include "tools/commands.h"
#include "tools/help.h"

GPtrArray *command_options(const struct command *command)
{
	GPtrArray *specs = g_ptr_array_new();
	g_auto(GStrv) names =
		g_strsplit(command && command->options ? command->options : "", " ", -1);

	for (char **name = names; *name; name++) {
		g_assert(option_find(*name));
		g_ptr_array_add(specs, (void *)option_find(*name));
	}
	for (const struct option_spec *spec = option_table; !command && spec->name; spec++)
		if (option_is_global(spec))
			g_ptr_array_add(specs, (void *)spec);
	return specs;
}

static GPtrArray *accepted_options(const struct cli *cli)
{
	GPtrArray *specs = command_options(NULL);

	if (cli->command)
		g_ptr_array_extend_and_steal(specs, command_options(cli->command));
	return specs;
}

static const char *command_name(const struct cli *cli)
{
	return cli->command ? cli->command->name : NULL;
}

/* `prefix` is "--" for a flag, and "" in a list. */
static const struct option_spec *find_by_name(const struct cli *cli, const char *prefix,
					      const char *name, GError **error)
{
	g_autoptr(GPtrArray) specs = accepted_options(cli);
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	const struct option_spec *spec = option_find(name);

	if (spec && g_ptr_array_find(specs, spec, NULL))
		return spec;
	for (size_t i = 0; i < specs->len; i++)
		g_ptr_array_add(names, (void *)((struct option_spec *)specs->pdata[i])->name);
	for (const char *const *other = kernel_option_names; !*prefix && *other; other++)
		g_ptr_array_add(names, (void *)*other);

	if (spec && cli->command)
		usage_fail(error, "%s%s is not an option of `%s`", prefix, name,
			   cli->command->name);
	else if (spec)
		usage_fail(error, "%s%s must come after the command", prefix, name);
	else
		usage_fail_unknown(error, "option", prefix, name, names, command_name(cli));
	return NULL;
}

static const struct option_spec *find_by_letter(const struct cli *cli, char letter, GError **error)
{
	g_autoptr(GPtrArray) specs = accepted_options(cli);

	for (size_t i = 0; i < specs->len; i++)
		if (((struct option_spec *)specs->pdata[i])->letter == letter)
			return specs->pdata[i];

	g_autoptr(GPtrArray) none = g_ptr_array_new();
	usage_fail_unknown(error, "option", "-", (char[]){letter, '\0'}, none, command_name(cli));
	return NULL;
}

static bool is_kernel_option(const char *item)
{
	for (const char *const *name = kernel_option_names; *name; name++) {
		bool is_prefix = g_str_has_suffix(*name, "=") || g_str_has_suffix(*name, "-");

		if (is_prefix ? g_str_has_prefix(item, *name) : g_str_equal(item, *name))
			return true;
	}
	return false;
}

static bool set_flag(struct cli *cli, const struct option_spec *spec, const char *value,
		     GError **error)
{
	return options_set(&cli->options, spec, value, FROM_FLAG, error) ||
	       ck_fail_within(error, "--%s: ", spec->name);
}

static bool set_list(struct cli *cli, const char *list, GError **error)
{
	g_auto(GStrv) items = g_strsplit(list, ",", -1);
	const struct option_spec *spec = NULL;

	for (char **item = items; *item; item++) {
		char *name = g_strstrip(*item), *value = NULL;

		if (!*name)
			continue;
		if (is_kernel_option(name)) {
			options_append(&cli->options.kernel_options, name);
			continue;
		}
		/* The list's commas also split "cache-dir=/a,/b". */
		if (spec && spec->type == OPTION_PATHS && strchr("/~.", *name)) {
			value = name;
		} else {
			if ((value = strchr(name, '=')))
				*value++ = '\0';
			if (!(spec = find_by_name(cli, "", name, error)))
				return false;
		}
		if (spec->type == OPTION_LIST)
			return usage_fail(error, "-o cannot hold '%s'", name);
		if (!set_flag(cli, spec, value, error))
			return false;
	}
	return true;
}

static bool is_value_of(const struct option_spec *spec, const char *word)
{
	if (spec->type == OPTION_PERCENT)
		return g_str_has_suffix(word, "%");
	return option_needs_value(spec) && !g_str_has_prefix(word, "--");
}

/* `rest` is the words after this one; the value is taken from there if none is attached. */
static bool take_option(struct cli *cli, const struct option_spec *spec, const char *value,
			char ***rest, GError **error)
{
	if (!value && **rest && is_value_of(spec, **rest))
		value = *(*rest)++;
	if (spec->type == OPTION_LIST && value)
		return set_list(cli, value, error);
	return set_flag(cli, spec, value, error);
}

static bool take_long_option(struct cli *cli, const char *word, char ***rest, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(word, "=", 2);
	const struct option_spec *spec = find_by_name(cli, "--", parts[0], error);

	return spec && take_option(cli, spec, parts[1], rest, error);
}

static bool take_letters(struct cli *cli, const char *letters, char ***rest, GError **error)
{
	/* Else "-repo X" would quietly mean "-r epo". */
	if (letters[1] && option_find(letters))
		return usage_fail(error, "unknown option '-%s': did you mean '--%s'?", letters,
				  letters);
	for (; *letters; letters++) {
		const struct option_spec *spec = find_by_letter(cli, *letters, error);

		if (spec && option_needs_value(spec) && letters[1])
			return take_option(cli, spec, letters + 1 + (letters[1] == '='), rest,
					   error);
		if (!spec || !take_option(cli, spec, NULL, rest, error))
			return false;
	}
	return true;
}

/* `typed` is the words of the command so far. */
static bool take_command_word(struct cli *cli, GString *typed, const char *word, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	g_string_append_printf(typed, "%s%s", typed->len ? " " : "", word);

	for (const struct command *const *command = commands; *command; command++) {
		const char *name = (*command)->name;

		if (g_str_equal(name, typed->str))
			cli->command = *command;
		if (cli->command || (g_str_has_prefix(name, typed->str) && name[typed->len] == ' '))
			return true;
		g_ptr_array_add(names, (void *)name);
	}
	return usage_fail_unknown(error, "command", "", typed->str, names, NULL);
}

static bool check_arguments(const struct cli *cli, GError **error)
{
	const struct command *command = cli->command;
	const char *fault = cli->arg_count < command->least_args ? "too few" : "too many";

	if (cli->arg_count >= command->least_args && cli->arg_count <= command->most_args)
		return true;

	g_auto(GStrv) forms = help_synopses(command);
	g_autofree char *usage = g_strjoinv(", or ", forms);
	return usage_fail(error, "%s arguments; usage: %s", fault, usage);
}

/* Without our helper in /sbin, mount(8) ends up running `ckptfs REPO DIR -o OPTIONS`. */
static bool is_fstab_line(char **argv, const char *word)
{
	return word == argv[0] && strchr(word, '/') && argv[1] && g_strcmp0(argv[2], "-o") == 0;
}

bool cli_parse(struct cli *cli, char **argv, GError **error)
{
	g_autoptr(GString) typed = g_string_new(NULL);
	bool literal = false, taken = true;

	cli->args = g_new0(char *, g_strv_length(argv) + 1);
	for (char **rest = argv; taken && *rest;) {
		char *word = *rest++;

		if (!literal && g_str_equal(word, "--")) {
			literal = true;
		} else if (!cli->command &&
			   (g_str_equal(word, "--version") || g_str_equal(word, "-V"))) {
			taken = take_command_word(cli, typed, "version", error);
		} else if (!literal && g_str_has_prefix(word, "--")) {
			taken = take_long_option(cli, word + 2, &rest, error);
		} else if (!literal && word[0] == '-' && word[1]) {
			taken = take_letters(cli, word + 1, &rest, error);
		} else if (!cli->command && is_fstab_line(argv, word)) {
			taken = take_command_word(cli, typed, "mount", error);
			rest--;
		} else if (!cli->command) {
			taken = take_command_word(cli, typed, word, error);
		} else {
			cli->args[cli->arg_count++] = word;
			cli->args_before_dashes += !literal;
		}
	}
	/* `cache --help` is `help cache`. */
	if (cli->options.help && !cli->command && typed->len) {
		cli->options.help = false;
		cli->command = &command_help;
		cli->args[cli->arg_count++] = (char *)g_intern_string(typed->str);
	}
	if (!taken || cli->options.help)
		return taken;
	if (cli->command)
		return check_arguments(cli, error);
	if (typed->len)
		return usage_fail(error, "%s needs a subcommand: see `ckptfs help %s`", typed->str,
				  typed->str);
	return usage_fail(error, "no command given: see `ckptfs help`");
}
