/* Getting into a repository: its config, and its master key if it has one. */
#pragma once
#include "core/ops/repo.h"

#define CK_KEYS "keys"
#define CK_KEYS_MAX 256

/* Stores the master key, wrapped by `secret`. `id`, if given, is set to its name under CK_KEYS. */
bool ck_access_add_key(ck_store *store, const struct ck_config *config, const uint8_t *master,
		       const struct ck_secret *secret, char **id, GError **error);
/* Writes the config, and the first key, of a new repository. */
bool ck_access_create(ck_store *store, const struct ck_secret *secret, GError **error);
/*
 * Sets the repository's config and master key, and returns its keys. What it read is kept in the
 * cache directories, under the store's location, which is all that offline use has to go by.
 */
ck_keys *ck_access_open(ck_repo *repo, const struct ck_repo_options *options, GError **error);
