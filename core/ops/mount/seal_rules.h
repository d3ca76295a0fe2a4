/* Which renames in a mount seal a checkpoint. */
#pragma once
#include "core/txn/change.h"

/*
 * The usual rules, changed by each of `edits` (NULL, or NULL-terminated) in turn:
 *
 *     suffix:GLOB  a directory is sealed when it is renamed to lose this suffix
 *     marker:GLOB  a directory is sealed when a file is renamed to this name in it
 *     tmp, orbax, flink  the usual ones
 *     no-RULE      removes one
 *     none         removes all
 */
GPtrArray *ck_seal_rules_new(const char *const *edits, GError **error);
/* The flags that a CK_RENAME from one name to the other gets. */
unsigned ck_seal_rules_match(const GPtrArray *rules, uint32_t mode, const char *from,
			     const char *to);
