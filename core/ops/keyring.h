/* The passwords and key files that open an encrypted repository. Each wraps the one master key. */
#pragma once
#include "core/ops/repo.h"

struct ck_stored_key {
	char *id;
	struct ck_key_info info; /* its kind is CK_SECRET_NONE if the object is damaged */
	bool in_use;		 /* the given secret opens it */
	GBytes *wrapped;
};

/* As struct ck_stored_key, oldest first. All three give EINVAL for a plain repository. */
GPtrArray *ck_keyring_list(ck_repo *repo, const struct ck_secret *secret, GError **error);
/* Returns the new key's id. EEXIST if the secret opens the repository already. */
char *ck_keyring_add(ck_repo *repo, const struct ck_secret *secret, GError **error);
/* Refuses a key that `secret` opens, so that the last one stays and is known to work. */
bool ck_keyring_remove(ck_repo *repo, const char *id, const struct ck_secret *secret,
		       GError **error);
