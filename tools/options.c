#include "tools/options.h"
#include "tools/usage.h"
#include "tools/values.h"

#define LEAST_BARE_SIZE 10000

const struct option_spec *option_find(const char *name)
{
	g_autofree char *plain = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');

	for (const struct option_spec *spec = option_table; spec->name; spec++)
		if (g_str_equal(spec->name, plain))
			return spec;
	return NULL;
}

char *option_variable(const struct option_spec *spec)
{
	g_autofree char *name = g_strdelimit(g_ascii_strup(spec->name, -1), "-", '_');

	return g_strconcat("CKPTFS_", name, NULL);
}

static void *field_of(struct options *options, const struct option_spec *spec)
{
	return (char *)options + spec->offset;
}

static void clear_field(struct options *options, const struct option_spec *spec)
{
	if (spec->type == OPTION_TEXT || spec->type == OPTION_PATH)
		g_clear_pointer((char **)field_of(options, spec), g_free);
	if (spec->type == OPTION_PATHS || spec->type == OPTION_REPEATED)
		g_clear_pointer((char ***)field_of(options, spec), g_strfreev);
}

void options_init(struct options *options)
{
	*options = (struct options){.origins = g_hash_table_new(NULL, NULL)};
	for (const struct option_spec *spec = option_table; spec->name; spec++)
		if (spec->initial && !options_set(options, spec, spec->initial, FROM_DEFAULT, NULL))
			g_assert_not_reached();
}

void options_clear(struct options *options)
{
	for (const struct option_spec *spec = option_table; spec->name; spec++)
		clear_field(options, spec);
	g_strfreev(options->kernel_options);
	g_hash_table_unref(options->origins);
}

enum origin options_origin(const struct options *options, const char *name)
{
	return GPOINTER_TO_INT(g_hash_table_lookup(options->origins, option_find(name)));
}

void options_append(char ***list, const char *text)
{
	size_t count = *list ? g_strv_length(*list) : 0;

	*list = g_renew(char *, *list, count + 2);
	(*list)[count] = g_strdup(text);
	(*list)[count + 1] = NULL;
}

/* No shell expands the tilde in a config file, or after `=` or a comma. */
static char *expand_home(const char *text)
{
	if (g_str_has_prefix(text, "~/"))
		return g_build_filename(g_get_home_dir(), text + 2, NULL);
	return g_strdup(text);
}

static char *absolute_path(const char *text)
{
	g_autofree char *path = expand_home(text);
	g_autofree char *here = g_get_current_dir();

	return g_path_is_absolute(path) ? g_steal_pointer(&path)
					: g_build_filename(here, path, NULL);
}

static bool append_paths(char ***list, const char *text, GError **error)
{
	g_auto(GStrv) parts = g_strsplit_set(text, ",:", -1);

	for (char **part = parts; *part; part++) {
		g_autofree char *path = absolute_path(g_strstrip(*part));

		if (**part && !(*list && g_strv_contains((const char *const *)*list, path)))
			options_append(list, path);
	}
	return *list || usage_fail(error, "'%s' names no directory", text);
}

static bool parse_choice(const char *text, const char *names, unsigned *choice, GError **error)
{
	g_auto(GStrv) choices = g_strsplit(names, "|", -1);

	for (*choice = 0; choices[*choice]; ++*choice)
		if (g_ascii_strcasecmp(text, choices[*choice]) == 0)
			return true;
	return usage_fail(error, "'%s' is not one of %s", text, names);
}

/* "--cache-size 50" is never meant as bytes, and would empty the cache for every process. */
static bool check_unit(const char *text, uint64_t size, GError **error)
{
	return !size || size >= LEAST_BARE_SIZE || text[strspn(text, "0123456789. ")] ||
	       usage_fail(error, "'%s' needs a unit, as in %sM or %sG", text, text, text);
}

static bool parse(const struct option_spec *spec, const char *text, void *field, GError **error)
{
	switch (spec->type) {
	case OPTION_SWITCH:
		return parse_switch(text ?: "yes", field, error);
	case OPTION_TEXT:
		*(char **)field = expand_home(text);
		return true;
	case OPTION_PATH:
		*(char **)field = absolute_path(text);
		return true;
	case OPTION_PATHS:
		return append_paths(field, text, error);
	case OPTION_REPEATED:
		options_append(field, text);
		return true;
	case OPTION_COUNT:
		return parse_count(text, spec->most ?: G_MAXINT, field, error);
	case OPTION_SIZE:
		return parse_size(text, field, error) &&
		       (!spec->needs_unit || check_unit(text, *(uint64_t *)field, error));
	case OPTION_DURATION:
		return parse_duration(text, field, error);
	case OPTION_PERCENT:
		return parse_percent(text ?: "100", field, error);
	case OPTION_CHOICE:
		return parse_choice(text, spec->value, field, error);
	default:
		g_assert_not_reached();
	}
}

bool options_set(struct options *options, const struct option_spec *spec, const char *text,
		 enum origin origin, GError **error)
{
	enum origin earlier = options_origin(options, spec->name);

	if (earlier > origin)
		return true;
	if (option_needs_value(spec) && (!text || !*text))
		return usage_fail(error, "needs a value (%s)", spec->value);
	if (earlier < origin || spec->type == OPTION_TEXT || spec->type == OPTION_PATH)
		clear_field(options, spec);
	g_hash_table_insert(options->origins, (void *)spec, GINT_TO_POINTER(origin));
	return parse(spec, text, field_of(options, spec), error);
}
