/*
 * Writes entries into a local directory. Every call names one child of a directory that is open,
 * and none follows a symlink, so no tree can make it write elsewhere.
 */
#pragma once
#include "core/ops/restore.h"

/*
 * Gives the open `directory` the contents of `entry`; or, if that is no directory, makes its child
 * `name` equal to it. Unless this is an `update`, `directory` is empty, private and has no ACL.
 */
bool ck_extract(ck_repo *repo, ck_entry *entry, int directory, const char *name, bool update,
		const struct ck_restore_options *options, struct ck_restore_report *report,
		GError **error);
