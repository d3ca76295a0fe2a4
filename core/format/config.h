/* The "config" object, and the objects under "keys/" that each wrap the master key. */
#pragma once
#include "core/format/crypto.h"

#define CK_CONFIG "config"
#define CK_FORMAT_VERSION 1
#define CK_REPO_ID_SIZE 16
#define CK_CONFIG_LIMIT 65536

struct ck_config {
	uint8_t id[CK_REPO_ID_SIZE];
	bool encrypted;
	struct ck_id proof; /* of the other fields, under the repository's keys */
};

/* A password, which goes through scrypt, or the contents of a key file, which need not. */
struct ck_secret {
	enum ck_secret_kind {
		CK_SECRET_NONE,
		CK_SECRET_PASSWORD,
		CK_SECRET_KEY_FILE,
	} kind;
	GBytes *bytes;
};

/* What anyone can read of a wrapped key. */
struct ck_key_info {
	enum ck_secret_kind kind;
	int64_t created; /* as ck_clock_wall, to the second */
};

/* Fills in config->proof. */
GBytes *ck_config_encode(struct ck_config *config, const ck_keys *keys);
/* ENOTSUP for a format that a later release wrote. */
bool ck_config_decode(GBytes *bytes, struct ck_config *config, GError **error);
bool ck_config_is_authentic(const struct ck_config *config, const ck_keys *keys);

/* EINVAL for an empty password, or a key file too short to be beyond guessing. */
GBytes *ck_key_wrap(const struct ck_config *config, const uint8_t master[CK_KEY_SIZE],
		    const struct ck_secret *secret, GError **error);
/* EKEYREJECTED if this secret did not wrap it. */
bool ck_key_unwrap(const struct ck_config *config, GBytes *wrapped, const struct ck_secret *secret,
		   uint8_t master[CK_KEY_SIZE], GError **error);
bool ck_key_describe(GBytes *wrapped, struct ck_key_info *info, GError **error);
/* "password" or "key-file". */
const char *ck_secret_kind_name(enum ck_secret_kind kind);
