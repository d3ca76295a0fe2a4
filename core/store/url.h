/* A repository's address, taken apart. */
#pragma once
#include "core/util/error.h"

enum ck_scheme {
	CK_SCHEME_DIRECTORY,
	CK_SCHEME_S3,
	CK_SCHEME_WEBHDFS,
	CK_SCHEME_SWEBHDFS,
};

typedef struct {
	enum ck_scheme scheme;
	char *authority; /* the bucket, or NameNodes with commas between them */
	/*
	 * A directory's path. In S3 and HDFS, what follows the authority, without empty parts and
	 * outer slashes. As in those stores' own tools, '%' stands for itself.
	 */
	char *path;
} ck_url;

bool ck_url_parse(const char *text, ck_url *url, GError **error);
void ck_url_clear(ck_url *url);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_url, ck_url_clear)
