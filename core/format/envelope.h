/* Wraps a record for the store: compressed, encrypted if there is a key, and bound to its name. */
#pragma once
#include "core/format/config.h"
#include "core/format/wire.h"

/* What makes one repository's objects meaningless in another. */
struct ck_identity {
	uint8_t repo[CK_REPO_ID_SIZE];
	const ck_keys *keys;
};

GBytes *ck_envelope_seal(const struct ck_identity *identity, const char *name,
			 struct ck_span record);
/* EBADMSG if it was damaged, had another name, or would open to more than `limit` bytes. */
GBytes *ck_envelope_open(const struct ck_identity *identity, const char *name,
			 struct ck_span envelope, size_t limit, GError **error);
