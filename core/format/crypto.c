#include "core/format/crypto.h"

#include "core/util/io.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

struct ck_keys {
	bool encrypt;
	uint8_t id_key[CK_KEY_SIZE];
	uint8_t object_key[CK_KEY_SIZE];
	uint64_t chunker_seed;
};

/* Remembers its key, since setting one costs as much as hashing a small chunk. */
struct mac {
	EVP_MAC_CTX *context;
	uint8_t key[CK_KEY_SIZE];
};

/* OpenSSL's one-shot calls look up the algorithm and allocate each time, so threads keep these. */
struct contexts {
	EVP_MD_CTX *sha256;
	EVP_CIPHER_CTX *gcm;
	struct mac identify, derive;
};

/* With fixed algorithms and sizes, only a broken installation or a lack of memory fails. */
static void require(bool succeeded)
{
	if (!succeeded)
		g_error("OpenSSL cannot provide SHA-256, HMAC or AES-256-GCM");
}

static void free_contexts(void *data)
{
	struct contexts *contexts = data;

	EVP_MD_CTX_free(contexts->sha256);
	EVP_CIPHER_CTX_free(contexts->gcm);
	EVP_MAC_CTX_free(contexts->identify.context);
	EVP_MAC_CTX_free(contexts->derive.context);
	OPENSSL_cleanse(contexts, sizeof(*contexts));
	g_free(contexts);
}

static struct contexts *thread_contexts(void)
{
	static GPrivate key = G_PRIVATE_INIT(free_contexts);
	struct contexts *contexts = g_private_get(&key);

	if (!contexts) {
		contexts = g_new0(struct contexts, 1);
		g_private_set(&key, contexts);
	}
	return contexts;
}

static void sha256(const void *bytes, size_t size, uint8_t *digest)
{
	EVP_MD_CTX **context = &thread_contexts()->sha256;
	const EVP_MD *algorithm = *context ? NULL : EVP_sha256();

	if (!*context)
		*context = EVP_MD_CTX_new();
	require(*context && EVP_DigestInit_ex2(*context, algorithm, NULL) &&
		EVP_DigestUpdate(*context, bytes, size) &&
		EVP_DigestFinal_ex(*context, digest, NULL));
}

static EVP_MAC_CTX *new_hmac(void)
{
	EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
	EVP_MAC_CTX *context = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;
	OSSL_PARAM digest[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
		OSSL_PARAM_construct_end(),
	};

	EVP_MAC_free(algorithm);
	require(context && EVP_MAC_CTX_set_params(context, digest));
	return context;
}

static void hmac(struct mac *mac, const uint8_t key[CK_KEY_SIZE], const void *bytes, size_t size,
		 uint8_t digest[CK_KEY_SIZE])
{
	bool same = mac->context && CRYPTO_memcmp(mac->key, key, CK_KEY_SIZE) == 0;
	size_t written;

	if (!mac->context)
		mac->context = new_hmac();
	memcpy(mac->key, key, CK_KEY_SIZE);
	require(EVP_MAC_init(mac->context, same ? NULL : key, same ? 0 : CK_KEY_SIZE, NULL) &&
		EVP_MAC_update(mac->context, bytes, size) &&
		EVP_MAC_final(mac->context, digest, &written, CK_KEY_SIZE));
}

void ck_key_derive(const uint8_t key[CK_KEY_SIZE], const void *label, size_t size,
		   uint8_t derived[CK_KEY_SIZE])
{
	hmac(&thread_contexts()->derive, key, label, size, derived);
}

static void derive_for(const uint8_t *master, const char *purpose, uint8_t derived[CK_KEY_SIZE])
{
	ck_key_derive(master, purpose, strlen(purpose), derived);
}

ck_keys *ck_keys_new(const uint8_t *master)
{
	ck_keys *keys = g_new0(ck_keys, 1);
	uint8_t seed[CK_KEY_SIZE];

	if (!master)
		return keys;
	keys->encrypt = true;
	derive_for(master, "ckptfs ids", keys->id_key);
	derive_for(master, "ckptfs objects", keys->object_key);
	derive_for(master, "ckptfs chunker", seed);
	memcpy(&keys->chunker_seed, seed, sizeof(keys->chunker_seed));
	keys->chunker_seed = GUINT64_FROM_LE(keys->chunker_seed);
	return keys;
}

void ck_keys_free(ck_keys *keys)
{
	if (keys)
		OPENSSL_cleanse(keys, sizeof(*keys));
	g_free(keys);
}

bool ck_keys_encrypt(const ck_keys *keys)
{
	return keys->encrypt;
}

uint64_t ck_keys_chunker_seed(const ck_keys *keys)
{
	return keys->chunker_seed;
}

struct ck_id ck_keys_identify(const ck_keys *keys, const void *bytes, size_t size)
{
	struct ck_id id;

	if (keys->encrypt)
		hmac(&thread_contexts()->identify, keys->id_key, bytes, size, id.bytes);
	else
		sha256(bytes, size, id.bytes);
	return id;
}

struct ck_cipher ck_keys_cipher(const ck_keys *keys, const void *label, size_t size)
{
	struct ck_cipher cipher = {.enabled = keys->encrypt};

	if (keys->encrypt)
		ck_key_derive(keys->object_key, label, size, cipher.key);
	return cipher;
}

/* Runs GCM over `input`, and leaves the context ready for the tag. */
static EVP_CIPHER_CTX *run_gcm(const struct ck_cipher *cipher, uint64_t nonce, bool seal,
			       struct ck_span input, uint8_t *output)
{
	EVP_CIPHER_CTX **context = &thread_contexts()->gcm;
	const EVP_CIPHER *algorithm = *context ? NULL : EVP_aes_256_gcm();
	uint64_t iv[2] = {GUINT64_TO_LE(nonce), 0};

	if (!*context)
		*context = EVP_CIPHER_CTX_new();
	require(*context &&
		EVP_CipherInit_ex2(*context, algorithm, cipher->key, (uint8_t *)iv, seal, NULL));
	for (size_t done = 0; done < input.size; done += CK_GIB) {
		int size = (int)MIN(input.size - done, CK_GIB);
		require(EVP_CipherUpdate(*context, output + done, &size, input.bytes + done, size));
	}
	return *context;
}

void ck_cipher_seal(const struct ck_cipher *cipher, uint64_t nonce, struct ck_span plain,
		    uint8_t *sealed)
{
	if (!cipher->enabled) {
		if (plain.size && sealed != plain.bytes)
			memmove(sealed, plain.bytes, plain.size);
		return;
	}

	EVP_CIPHER_CTX *context = run_gcm(cipher, nonce, true, plain, sealed);
	uint8_t *tag = sealed + plain.size;
	require(EVP_CipherFinal_ex(context, tag, &(int){0}) &&
		EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, CK_TAG_SIZE, tag) > 0);
}

bool ck_cipher_open(const struct ck_cipher *cipher, uint64_t nonce, struct ck_span sealed,
		    uint8_t *scratch, struct ck_span *plain)
{
	if (!cipher->enabled) {
		*plain = sealed;
		return true;
	}
	if (sealed.size < CK_TAG_SIZE)
		return false;

	struct ck_span body = {sealed.bytes, sealed.size - CK_TAG_SIZE};
	uint8_t tag[CK_TAG_SIZE];
	memcpy(tag, body.bytes + body.size, sizeof(tag));

	EVP_CIPHER_CTX *context = run_gcm(cipher, nonce, false, body, scratch);
	require(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, sizeof(tag), tag) > 0);
	*plain = (struct ck_span){scratch, body.size};
	return EVP_CipherFinal_ex(context, tag, &(int){0}) > 0;
}
