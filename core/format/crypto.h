/* Chunk ids and encryption. A plain repository has keys too, which only hash and copy. */
#pragma once
#include "core/format/codec.h"
#include "core/format/id.h"

#define CK_KEY_SIZE 32
#define CK_TAG_SIZE 16

/* Immutable, so thread-safe. */
typedef struct ck_keys ck_keys;

/* The key of one object. */
struct ck_cipher {
	bool enabled;
	uint8_t key[CK_KEY_SIZE];
};

/* HMAC-SHA-256. */
void ck_key_derive(const uint8_t key[CK_KEY_SIZE], const void *label, size_t size,
		   uint8_t derived[CK_KEY_SIZE]);

/* `master` is CK_KEY_SIZE bytes, or NULL for a plain repository. */
ck_keys *ck_keys_new(const uint8_t *master);
void ck_keys_free(ck_keys *keys);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_keys, ck_keys_free)

bool ck_keys_encrypt(const ck_keys *keys);
uint64_t ck_keys_chunker_seed(const ck_keys *keys);
/* SHA-256, or HMAC-SHA-256 when encrypted. */
struct ck_id ck_keys_identify(const ck_keys *keys, const void *bytes, size_t size);
/* Derives a key from `label`, which no other object may share. */
struct ck_cipher ck_keys_cipher(const ck_keys *keys, const void *label, size_t size);

static inline size_t ck_cipher_overhead(const struct ck_cipher *cipher)
{
	return cipher->enabled ? CK_TAG_SIZE : 0;
}

/* AES-256-GCM. Writes plain.size plus the overhead. A cipher seals once with each nonce. */
void ck_cipher_seal(const struct ck_cipher *cipher, uint64_t nonce, struct ck_span plain,
		    uint8_t *sealed);
/*
 * Sets `plain` to the contents: in `scratch` (room for sealed.size bytes), or in `sealed` itself
 * when the cipher is disabled. False if they are not authentic.
 */
bool ck_cipher_open(const struct ck_cipher *cipher, uint64_t nonce, struct ck_span sealed,
		    uint8_t *scratch, struct ck_span *plain);
