/* The options that come from the environment and the config file. */
#include "tools/options.h"
#include "tools/textfile.h"
#include "tools/usage.h"

#include <unistd.h>

static bool load_environment(struct options *options, GError **error)
{
	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		g_autofree char *variable = option_variable(spec);
		g_autofree char *value = g_strstrip(g_strdup(g_getenv(variable) ?: ""));
		bool wanted = option_is_setting(spec) || g_str_equal(spec->name, "config");

		if (wanted && *value && !options_set(options, spec, value, FROM_ENVIRONMENT, error))
			return ck_fail_within(error, "%s: ", variable);
	}
	return true;
}

static bool refuse_setting(const char *name, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	if (option_find(name))
		return usage_fail(error, "'%s' can be given only on the command line", name);
	if (g_ascii_strcasecmp(name, "password") == 0)
		return usage_fail(error, "a password cannot be kept here: use password-file");
	for (const struct option_spec *spec = option_table; spec->name; spec++)
		if (option_is_setting(spec))
			g_ptr_array_add(names, (void *)spec->name);
	return usage_fail_unknown(error, "setting", "", name, names, NULL);
}

/* Drops quotes, and a comment that follows the value. */
static char *bare_value(char *value, GError **error)
{
	char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
	char *rest = quote ? quote + 1 : value;
	char *comment = strstr(rest, " #") ?: strstr(rest, "\t#");

	if (comment)
		*comment = '\0';
	g_strchomp(rest);
	if (quote) {
		*quote = '\0';
		value++;
	}
	/* Each of these would quietly name some other directory. */
	if ((quote && *rest) || *value == '[')
		usage_fail(error, "write a list as A, B, without quotes or brackets");
	else if (*value == '$')
		usage_fail(error, "variables are not expanded here, but ~/ is");
	else
		return value;
	return NULL;
}

static bool load_line(struct options *options, char *line, GError **error)
{
	if (!*line || *line == '#' || *line == ';')
		return true;

	g_auto(GStrv) parts = g_strsplit(line, "=", 2);
	const char *name = g_strstrip(parts[0]);
	const struct option_spec *spec = option_find(name);

	if (!parts[1] && !spec)
		return usage_fail(error, "expected NAME = VALUE");
	if (!spec || !option_is_setting(spec))
		return refuse_setting(name, error);

	const char *value = parts[1] ? bare_value(g_strstrip(parts[1]), error) : NULL;
	return ((value || !parts[1]) && options_set(options, spec, value, FROM_FILE, error)) ||
	       ck_fail_within(error, "%s: ", name);
}

static char *default_config(void)
{
	g_autofree char *own = g_build_filename(g_get_user_config_dir(), "ckptfs", "config", NULL);
	const char *shared = "/etc/ckptfs/config";

	if (access(own, F_OK) == 0)
		return g_steal_pointer(&own);
	return access(shared, F_OK) == 0 ? g_strdup(shared) : NULL;
}

static bool load_file(struct options *options, const char *path, GError **error)
{
	g_auto(GStrv) lines = textfile_lines(path, error);

	if (!lines)
		return ck_fail_within(error, "config file: ");
	for (size_t i = 0; lines[i]; i++) {
		g_autoptr(GString) line = g_string_new(lines[i]);

		/* Text that was pasted from a web page has no-break spaces. */
		g_string_replace(line, "\u00a0", " ", 0);
		if (!load_line(options, g_strstrip(line->str), error))
			return ck_fail_within(error, "%s, line %zu: ", path, i + 1);
	}
	return true;
}

bool options_load_settings(struct options *options, GError **error)
{
	if (!load_environment(options, error))
		return false;

	g_autofree char *path = options->config ? g_strdup(options->config) : default_config();
	return !path || load_file(options, path, error);
}
