#include "core/store/url.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._"
#define FORMS "a path, s3://BUCKET/PATH or webhdfs://NAMENODE:PORT/PATH"

static const struct {
	const char *name;
	enum ck_scheme scheme;
	const char *authority, *characters;
} remote_schemes[] = {
	{"s3", CK_SCHEME_S3, "bucket", NAME_CHARACTERS},
	{"webhdfs", CK_SCHEME_WEBHDFS, "NameNode", NAME_CHARACTERS ":,[]"},
	{"swebhdfs", CK_SCHEME_SWEBHDFS, "NameNode", NAME_CHARACTERS ":,[]"},
};

static char *tidy_path(const char *path, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);
	g_autoptr(GString) tidy = g_string_new(NULL);

	if (!g_utf8_validate(path, -1, NULL) || strpbrk(path, "\r\n\t")) {
		ck_fail(error, EINVAL,
			"the repository's path must be UTF-8, on one line, without tabs");
		return NULL;
	}
	for (char **part = parts; *part; part++) {
		if (g_str_equal(*part, ".") || g_str_equal(*part, "..")) {
			ck_fail(error, EINVAL, "the repository's path must not hold '.' or '..'");
			return NULL;
		}
		if (**part)
			g_string_append_printf(tidy, "%s%s", tidy->len ? "/" : "", *part);
	}
	return g_string_free(g_steal_pointer(&tidy), false);
}

/* Messages do not repeat the address: a refused one may hold a password. */
static bool parse_remote(const char *scheme, const char *rest, ck_url *url, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(remote_schemes); i++) {
		if (!g_str_equal(scheme, remote_schemes[i].name))
			continue;

		size_t length = strspn(rest, remote_schemes[i].characters);
		if (!length || (rest[length] && rest[length] != '/'))
			return ck_fail(error, EINVAL,
				       "%s:// must be followed by a %s's name, without credentials",
				       scheme, remote_schemes[i].authority);
		url->scheme = remote_schemes[i].scheme;
		url->authority = g_strndup(rest, length);
		url->path = tidy_path(rest + length, error);
		return url->path != NULL;
	}
	return ck_fail(error, EINVAL, "%s:// is not a kind of repository; give " FORMS, scheme);
}

bool ck_url_parse(const char *text, ck_url *url, GError **error)
{
	g_autofree char *lower = g_ascii_strdown(text, -1);
	g_autofree char *scheme = g_uri_parse_scheme(lower);
	const char *rest = scheme ? text + strlen(scheme) + 1 : text;

	*url = (ck_url){.scheme = CK_SCHEME_DIRECTORY};
	if (!*text)
		return ck_fail(error, EINVAL, "the repository is empty text; give " FORMS);
	if (scheme && g_str_equal(scheme, "file")) {
		g_autofree char *host = NULL;

		url->path = g_filename_from_uri(text, &host, NULL);
		return (url->path && (!host || g_str_equal(host, "localhost"))) ||
		       ck_fail(error, EINVAL, "a file URL has the form file:///ABSOLUTE/PATH");
	}
	if (scheme && g_str_has_prefix(rest, "//"))
		return parse_remote(scheme, rest + 2, url, error);
	/* A mistyped URL must not quietly become a local directory. */
	if (*text != '/' && *text != '.' && (strstr(text, ":/") || g_strcmp0(scheme, "s3") == 0))
		return ck_fail(error, EINVAL,
			       "the repository looks like a mistyped URL; give " FORMS
			       " (start a relative path with ./)");
	url->path = g_strdup(text);
	return true;
}

void ck_url_clear(ck_url *url)
{
	g_clear_pointer(&url->authority, g_free);
	g_clear_pointer(&url->path, g_free);
}
