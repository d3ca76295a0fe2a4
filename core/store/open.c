/* Picks the backend. Apart from store.c, so that a program with its own backend links no other. */
#include "core/store/directory.h"
#include "core/store/hdfs.h"
#include "core/store/s3.h"

static struct ck_backend *open_backend(const ck_url *url, const struct ck_store_options *options,
				       GError **error)
{
	if (url->scheme == CK_SCHEME_DIRECTORY)
		return ck_directory_backend_new(url->path);
	if (url->scheme == CK_SCHEME_S3)
		return ck_s3_backend_new(url, options, error);
	return ck_hdfs_backend_new(url, options, error);
}

ck_store *ck_store_open(const char *url, const struct ck_store_options *options, GError **error)
{
	g_auto(ck_url) parsed = {0};
	struct ck_backend *backend =
		ck_url_parse(url, &parsed, error) ? open_backend(&parsed, options, error) : NULL;

	return backend ? ck_store_new(backend, options) : NULL;
}
