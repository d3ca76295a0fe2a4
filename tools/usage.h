/* Errors in how the command was called. They have their own exit status. */
#pragma once
#include "core/util/error.h"

#define USAGE_ERROR (usage_error_quark())
GQuark usage_error_quark(void);

#define usage_fail(error, ...) ck_false((g_set_error(error, USAGE_ERROR, EINVAL, __VA_ARGS__), 0))

/*
 * "unknown option '--keep-lats': did you mean '--keep-last'?", where "--" is the prefix. If nothing
 * is near, it points to the help of `command`, or for NULL to the overview.
 */
bool usage_fail_unknown(GError **error, const char *kind, const char *prefix, const char *word,
			GPtrArray *known, const char *command);
/* Adds a remedy to an error that has this code. Returns false. */
bool suggest(GError **error, int code, const char *remedy);
