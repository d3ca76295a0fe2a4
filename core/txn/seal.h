/* The life of a checkpoint: sealed, partial, in the trash. Shared by the rules only. */
#pragma once
#include "core/txn/site.h"

/* EROFS inside a checkpoint. */
bool ck_seal_check_writable(const ck_site *site, GError **error);
/*
 * The same for a change that brings in data. If its caller could not have known of the seal,
 * the checkpoint lacks that data, and turns partial.
 */
bool ck_seal_check_write(struct ck_execution *execution, const struct ck_order *order,
			 const ck_site *site, GError **error);
/*
 * Lets the site's entry be deleted: refuses under a pin, else puts a checkpoint that it breaks or
 * is into the trash. It must be the last check of its change.
 */
bool ck_seal_permit_deletion(struct ck_execution *execution, struct ck_order *order,
			     const ck_site *site, GError **error);
/* For a chmod, which `rm -rf` needs. */
bool ck_seal_is_partial(const ck_site *site);

/* Sets *found if a checkpoint beneath the folder was sealed before `time`. */
bool ck_seal_find_older(ck_folder *folder, int64_t time, bool *found, GError **error);
/* Checks and loads all that ck_seal_apply() needs. `except` is an entry about to be replaced. */
bool ck_seal_prepare(ck_folder *folder, const char *path, const ck_entry *except, GError **error);
/* Does nothing to a checkpoint. */
void ck_seal_apply(struct ck_execution *execution, const struct ck_order *order, ck_folder *folder);
