/* The patterns of `save --exclude`. */
#pragma once
#include <glib.h>
#include <stdbool.h>

/*
 * `globs` is NULL or NULL-terminated. One with a slash before its end matches the path from the
 * top of `source`, with which it may begin; any other matches a name at any depth. One that ends
 * in a slash matches only directories. In one that has "**", stars match slashes too.
 */
GArray *ck_excludes_new(const char *const *globs, const char *source);
/* `parent` is the path from the top of the source, or "". */
bool ck_excludes_match(const GArray *excludes, const char *parent, const char *name,
		       bool is_directory);
