#include "core/store/aws_config.h"

#include "core/store/text.h"

struct ck_aws_config {
	GHashTable
		*sections; /* of tables of keys; a profile's section has the profile's bare name */
};

/* The format is that of Python's configparser, which GKeyFile does not read. */
struct parser {
	ck_aws_config *config;
	GHashTable *section;
	char *parent; /* a key without a value, under which others may be indented */
	size_t parent_indent;
};

static void free_section(void *section)
{
	g_hash_table_unref(section);
}

ck_aws_config *ck_aws_config_new(void)
{
	ck_aws_config *config = g_new(ck_aws_config, 1);

	config->sections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_section);
	return config;
}

void ck_aws_config_free(ck_aws_config *config)
{
	g_hash_table_unref(config->sections);
	g_free(config);
}

static char *unquote(char *text)
{
	size_t size = strlen(g_strstrip(text));

	if (size < 2 || !strchr("\"'", *text) || strchr(text + 1, *text) != text + size - 1)
		return text;
	text[size - 1] = '\0';
	return text + 1;
}

static void cut_comment(char *value)
{
	for (char *at = value; *at; at++)
		if (g_ascii_isspace(at[0]) && (at[1] == '#' || at[1] == ';')) {
			*at = '\0';
			return;
		}
}

static bool parse_section(struct parser *parser, char *line)
{
	char *end = strchr(line, ']');
	if (!end)
		return false;
	*end = '\0';

	char *name = g_strstrip(line + 1);
	if (g_str_has_prefix(name, "profile") && g_ascii_isspace(name[strlen("profile")]))
		name = unquote(name + strlen("profile"));
	parser->section = g_hash_table_lookup(parser->config->sections, name);
	if (!parser->section) {
		parser->section = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
		g_hash_table_insert(parser->config->sections, g_strdup(name), parser->section);
	}
	g_clear_pointer(&parser->parent, g_free);
	return true;
}

static bool parse_setting(struct parser *parser, char *line, size_t indent)
{
	char *value = strpbrk(line, "=:");
	if (!value || !parser->section)
		return false;
	*value++ = '\0';

	g_autofree char *key = g_ascii_strdown(g_strchomp(line), -1);
	if (!g_str_equal(key, "credential_process")) {
		cut_comment(value);
		value = unquote(value);
	}
	if (indent <= parser->parent_indent)
		g_clear_pointer(&parser->parent, g_free);
	if (*g_strstrip(value)) {
		g_hash_table_insert(parser->section,
				    parser->parent ? g_strjoin(".", parser->parent, key, NULL)
						   : g_strdup(key),
				    g_strdup(value));
	} else if (!parser->parent && strlen(key) < 64) {
		parser->parent = g_steal_pointer(&key);
		parser->parent_indent = indent;
	}
	return true;
}

static bool parse_line(struct parser *parser, char *line)
{
	size_t indent = strspn(line, " \t");

	if (!*g_strstrip(line) || *line == '#' || *line == ';')
		return true;
	return *line == '[' ? parse_section(parser, line) : parse_setting(parser, line, indent);
}

bool ck_aws_config_parse(ck_aws_config *config, const char *text, GError **error)
{
	g_auto(GStrv) lines = g_strsplit(text, strchr(text, '\n') ? "\n" : "\r", -1);
	struct parser parser = {.config = config};
	size_t number = 0;

	while (lines[number] && parse_line(&parser, lines[number]))
		number++;
	g_free(parser.parent);
	return !lines[number] ||
	       ck_fail(error, EINVAL, "line %zu is neither [PROFILE] nor KEY = VALUE under one",
		       number + 1);
}

static bool load_file(ck_aws_config *config, const char *variable, const char *fallback,
		      GError **error)
{
	g_autofree char *given = ck_text_variable(variable);
	const char *name = given ? given : fallback;
	g_autofree char *path = g_str_has_prefix(name, "~/")
					? g_build_filename(g_get_home_dir(), name + 2, NULL)
					: g_strdup(name);
	g_autoptr(GError) failure = NULL;
	g_autofree char *text = ck_text_read(path, &failure);

	/* A service's HOME is often someone else's, or no directory at all. */
	if (!text)
		return ck_error_is(failure, ENOENT) ||
		       (!given && !g_file_test(path, G_FILE_TEST_EXISTS)) ||
		       ck_fail_with(error, failure);
	return ck_aws_config_parse(config, text, error) || ck_fail_within(error, "%s: ", path);
}

ck_aws_config *ck_aws_config_load(GError **error)
{
	g_autoptr(ck_aws_config) config = ck_aws_config_new();

	if (!load_file(config, "AWS_CONFIG_FILE", "~/.aws/config", error) ||
	    !load_file(config, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", error))
		return NULL;
	return g_steal_pointer(&config);
}

bool ck_aws_config_has_profile(const ck_aws_config *config, const char *profile)
{
	return g_hash_table_contains(config->sections, profile);
}

const char *ck_aws_config_get(const ck_aws_config *config, const char *profile, const char *key)
{
	GHashTable *section = g_hash_table_lookup(config->sections, profile);

	return section ? g_hash_table_lookup(section, key) : NULL;
}

char *ck_aws_config_setting(const ck_aws_config *config, const char *profile, const char *variable,
			    const char *key)
{
	char *value = ck_text_variable(variable);

	return value ? value : g_strdup(ck_aws_config_get(config, profile, key));
}

static char *find_endpoint(const ck_aws_config *config, const char *profile, const char *service)
{
	g_autofree char *upper = g_ascii_strup(service, -1);
	g_autofree char *variable = g_strconcat("AWS_ENDPOINT_URL_", upper, NULL);
	g_autofree char *key = g_strconcat(service, ".endpoint_url", NULL);
	g_autofree char *services =
		g_strconcat("services ", ck_aws_config_get(config, profile, "services"), NULL);
	const char *candidates[] = {
		g_getenv(variable),
		g_getenv("AWS_ENDPOINT_URL"),
		ck_aws_config_get(config, services, key),
		ck_aws_config_get(config, profile, key),
		ck_aws_config_get(config, profile, "endpoint_url"),
	};
	char *endpoint = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(candidates) && !endpoint; i++)
		endpoint = ck_text_trim(candidates[i]);
	return endpoint;
}

bool ck_aws_config_endpoint(const ck_aws_config *config, const char *profile, const char *service,
			    char **endpoint, GError **error)
{
	g_autofree char *text = find_endpoint(config, profile, service);

	*endpoint = NULL;
	if (!text)
		return true;

	g_autoptr(GUri) uri =
		g_uri_parse(text, G_URI_FLAGS_ENCODED | G_URI_FLAGS_SCHEME_NORMALIZE, NULL);
	const char *scheme = uri ? g_uri_get_scheme(uri) : "";
	bool secure = g_str_equal(scheme, "https");
	if (!(secure || g_str_equal(scheme, "http")) || !g_uri_get_host(uri) ||
	    !*g_uri_get_host(uri) || strpbrk(text, "@?# \t\r\n"))
		return ck_fail(error, EINVAL,
			       "the endpoint (AWS_ENDPOINT_URL, or endpoint_url in the profile) "
			       "must have the form https://HOST[:PORT] or http://HOST[:PORT]");

	g_autofree char *host = g_ascii_strdown(g_uri_get_host(uri), -1);
	int port = g_uri_get_port(uri) == (secure ? 443 : 80) ? -1 : g_uri_get_port(uri);
	*endpoint = g_uri_join(G_URI_FLAGS_ENCODED, scheme, NULL, host, port, g_uri_get_path(uri),
			       NULL, NULL);
	while (g_str_has_suffix(*endpoint, "/"))
		(*endpoint)[strlen(*endpoint) - 1] = '\0';
	return true;
}

char *ck_aws_host(const char *service, const char *region)
{
	return g_strdup_printf("%s.%s.amazonaws.com%s", service, region,
			       g_str_has_prefix(region, "cn-") ? ".cn" : "");
}

bool ck_aws_region_is_valid(const char *region)
{
	return *region && !region[strspn(region, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_")];
}
