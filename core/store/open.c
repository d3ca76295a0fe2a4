/* Picks the backend. Apart from store.c, so that a program with its own backend links no other. */
#include "core/store/directory.h"
#include "core/store/url.h"

ck_store *ck_store_open(const char *text, const struct ck_store_options *options, GError **error)
{
	g_auto(ck_url) url = {0};

	if (!ck_url_parse(text, &url, error))
		return NULL;
	if (url.scheme != CK_SCHEME_DIRECTORY) {
		ck_fail(error, ENOTSUP, "only directory repositories are supported");
		return NULL;
	}
	return ck_store_new(ck_directory_backend_new(url.path), options);
}
