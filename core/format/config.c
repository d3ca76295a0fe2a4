#include "core/format/config.h"

#include "core/format/chunker.h"
#include "core/util/clock.h"
#include "core/util/random.h"

#include <jansson.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#define CHUNKER_NAME "gear"

/* New passwords take 64 MiB. A stored key may ask for 16 times the work, and no more. */
#define SCRYPT_N (1 << 16)
#define SCRYPT_R 8
#define SCRYPT_P 1
#define SCRYPT_MOST_WORK (16 * SCRYPT_N * SCRYPT_R * SCRYPT_P)
#define SCRYPT_MOST_MEMORY (2 * CK_GIB)

#define KEY_FILE_LEAST 32

struct wrapped_key {
	struct ck_key_info info;
	json_int_t n, r, p;
	uint8_t salt[CK_KEY_SIZE];
	uint8_t sealed[CK_KEY_SIZE + CK_TAG_SIZE];
};

/* Takes the document. */
static GBytes *dump(json_t *document)
{
	char *text = json_dumps(document, JSON_INDENT(2));
	char *lines = g_strconcat(text, "\n", NULL);

	free(text);
	json_decref(document);
	return g_bytes_new_take(lines, strlen(lines));
}

static json_t *load(GBytes *bytes)
{
	size_t size;
	const char *text = g_bytes_get_data(bytes, &size);

	return size <= CK_CONFIG_LIMIT ? json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL)
				       : NULL;
}

static json_t *hex_value(const uint8_t *bytes, size_t size)
{
	g_autofree char *text = g_malloc(2 * size + 1);

	OPENSSL_buf2hexstr_ex(text, 2 * size + 1, NULL, bytes, size, '\0');
	g_autofree char *lower = g_ascii_strdown(text, -1);
	return json_string(lower);
}

static bool parse_hex(const char *text, uint8_t *bytes, size_t size)
{
	return strlen(text) == 2 * size && OPENSSL_hexstr2buf_ex(bytes, size, NULL, text, '\0');
}

/* Covers the chunker settings too, since a version allows only one set of them. */
static struct ck_id prove(const struct ck_config *config, const ck_keys *keys)
{
	g_autofree char *text = g_strdup_printf("ckptfs config %d %s %s", CK_FORMAT_VERSION,
						ck_hex(config->id, sizeof(config->id)).text,
						config->encrypted ? "encrypted" : "plain");
	struct ck_id proof = ck_keys_identify(keys, text, strlen(text));

	/* Hashed again without a key, so that the store does not learn the id of a known text. */
	g_autoptr(ck_keys) plain = ck_keys_new(NULL);
	return ck_keys_identify(plain, &proof, sizeof(proof));
}

static json_t *chunker_settings(void)
{
	return json_pack("{ss si si si}", "name", CHUNKER_NAME, "min", (int)CK_CHUNK_MIN, "average",
			 (int)CK_CHUNK_AVERAGE, "max", (int)CK_CHUNK_MAX);
}

GBytes *ck_config_encode(struct ck_config *config, const ck_keys *keys)
{
	config->proof = prove(config, keys);
	return dump(json_pack("{si so so sb so}", "version", CK_FORMAT_VERSION, "id",
			      hex_value(config->id, sizeof(config->id)), "chunker",
			      chunker_settings(), "encrypted", config->encrypted, "proof",
			      hex_value(config->proof.bytes, CK_ID_SIZE)));
}

bool ck_config_decode(GBytes *bytes, struct ck_config *config, GError **error)
{
	json_auto_t *document = load(bytes);
	json_auto_t *settings = chunker_settings();
	json_int_t version = json_integer_value(json_object_get(document, "version"));
	const char *id, *proof;
	json_t *chunker;
	int encrypted;

	if (version > CK_FORMAT_VERSION)
		return ck_fail(error, ENOTSUP,
			       "the repository has format version %lld, and this ckptfs reads "
			       "version %d: upgrade ckptfs",
			       version, CK_FORMAT_VERSION);
	if (json_unpack(document, "{sI ss so sb ss !}", "version", &version, "id", &id, "chunker",
			&chunker, "encrypted", &encrypted, "proof", &proof) != 0 ||
	    version != CK_FORMAT_VERSION || !json_equal(chunker, settings) ||
	    !parse_hex(id, config->id, sizeof(config->id)) ||
	    !parse_hex(proof, config->proof.bytes, CK_ID_SIZE))
		return ck_fail(error, EBADMSG,
			       "the config object is damaged, or this is not a ckptfs repository");
	config->encrypted = encrypted;
	return true;
}

bool ck_config_is_authentic(const struct ck_config *config, const ck_keys *keys)
{
	struct ck_id proof = prove(config, keys);

	return config->encrypted == ck_keys_encrypt(keys) &&
	       CRYPTO_memcmp(&proof, &config->proof, sizeof(proof)) == 0;
}

const char *ck_secret_kind_name(enum ck_secret_kind kind)
{
	return kind == CK_SECRET_PASSWORD ? "password" : "key-file";
}

/* A key kept as text stays the same key when an editor or a secret store adds a BOM or newline. */
static struct ck_span trim_key_file(GBytes *contents)
{
	struct ck_span key;

	key.bytes = g_bytes_get_data(contents, &key.size);
	if (key.size >= 3 && memcmp(key.bytes, "\xef\xbb\xbf", 3) == 0)
		key = (struct ck_span){key.bytes + 3, key.size - 3};
	while (key.size && g_ascii_isspace(key.bytes[0]))
		key = (struct ck_span){key.bytes + 1, key.size - 1};
	while (key.size && g_ascii_isspace(key.bytes[key.size - 1]))
		key.size--;
	return key;
}

static bool check_new_secret(const struct ck_secret *secret, GError **error)
{
	size_t size = secret->kind == CK_SECRET_NONE ? 0 : g_bytes_get_size(secret->bytes);

	if (secret->kind != CK_SECRET_KEY_FILE)
		return size || ck_fail(error, EINVAL, "the password is empty");
	/* Random bytes may begin or end with a few that look like spaces. */
	if (size < KEY_FILE_LEAST || trim_key_file(secret->bytes).size < KEY_FILE_LEAST * 3 / 4)
		return ck_fail(error, EINVAL,
			       "a key file needs at least %d random bytes: make one with "
			       "`openssl rand -hex 32`, or use a password",
			       KEY_FILE_LEAST);
	return true;
}

static bool stretch(const struct wrapped_key *key, GBytes *secret, uint8_t stretched[CK_KEY_SIZE],
		    GError **error)
{
	if (key->info.kind == CK_SECRET_KEY_FILE) {
		struct ck_span contents = trim_key_file(secret);
		ck_key_derive(key->salt, contents.bytes, contents.size, stretched);
		return true;
	}
	return EVP_PBE_scrypt(g_bytes_get_data(secret, NULL), g_bytes_get_size(secret), key->salt,
			      sizeof(key->salt), key->n, key->r, key->p, SCRYPT_MOST_MEMORY,
			      stretched, CK_KEY_SIZE) ||
	       ck_fail(error, ENOMEM, "not enough memory to derive a key from the password");
}

/* The cipher depends on every field of the key and on the repository, so none can be swapped. */
static bool wrapping_cipher(const struct ck_config *config, const struct wrapped_key *key,
			    GBytes *secret, struct ck_cipher *cipher, GError **error)
{
	g_autofree char *label = g_strdup_printf("ckptfs key %s %" G_GINT64_FORMAT,
						 ck_hex(config->id, sizeof(config->id)).text,
						 key->info.created / CK_SECOND);
	uint8_t stretched[CK_KEY_SIZE];

	if (!stretch(key, secret, stretched, error))
		return false;
	cipher->enabled = true;
	ck_key_derive(stretched, label, strlen(label), cipher->key);
	OPENSSL_cleanse(stretched, sizeof(stretched));
	return true;
}

static GBytes *encode_key(const struct wrapped_key *key)
{
	json_t *scrypt = key->info.kind == CK_SECRET_PASSWORD
				 ? json_pack("{sI sI sI}", "n", key->n, "r", key->r, "p", key->p)
				 : NULL;

	return dump(json_pack("{ss sI so* so so}", "kind", ck_secret_kind_name(key->info.kind),
			      "created", (json_int_t)(key->info.created / CK_SECOND), "scrypt",
			      scrypt, "salt", hex_value(key->salt, sizeof(key->salt)), "sealed",
			      hex_value(key->sealed, sizeof(key->sealed))));
}

static bool parse_scrypt(json_t *scrypt, struct wrapped_key *key)
{
	if (json_unpack(scrypt, "{sI sI sI !}", "n", &key->n, "r", &key->r, "p", &key->p) != 0)
		return false;
	return key->n >= 1024 && (key->n & (key->n - 1)) == 0 && key->r >= 8 && key->r <= 32 &&
	       key->p >= 1 && key->p <= 16 && key->n <= SCRYPT_MOST_WORK / (key->r * key->p);
}

static bool parse_key(json_t *document, struct wrapped_key *key)
{
	const char *kind, *salt, *sealed;
	json_int_t created;
	json_t *scrypt = NULL;

	if (json_unpack(document, "{ss sI s?o ss ss !}", "kind", &kind, "created", &created,
			"scrypt", &scrypt, "salt", &salt, "sealed", &sealed) != 0 ||
	    created < 0 || created > INT64_MAX / CK_SECOND)
		return false;
	key->info.kind = scrypt ? CK_SECRET_PASSWORD : CK_SECRET_KEY_FILE;
	key->info.created = created * CK_SECOND;
	return g_str_equal(kind, ck_secret_kind_name(key->info.kind)) &&
	       (!scrypt || parse_scrypt(scrypt, key)) &&
	       parse_hex(salt, key->salt, sizeof(key->salt)) &&
	       parse_hex(sealed, key->sealed, sizeof(key->sealed));
}

static bool decode_key(GBytes *wrapped, struct wrapped_key *key, GError **error)
{
	json_auto_t *document = load(wrapped);

	return parse_key(document, key) || ck_fail(error, EBADMSG, "the stored key is damaged");
}

GBytes *ck_key_wrap(const struct ck_config *config, const uint8_t master[CK_KEY_SIZE],
		    const struct ck_secret *secret, GError **error)
{
	struct wrapped_key key = {
		.info = {.kind = secret->kind, .created = MAX(ck_clock_wall(), 0)},
		.n = SCRYPT_N,
		.r = SCRYPT_R,
		.p = SCRYPT_P,
	};
	struct ck_cipher cipher;

	ck_random_fill(key.salt, sizeof(key.salt));
	if (!check_new_secret(secret, error) ||
	    !wrapping_cipher(config, &key, secret->bytes, &cipher, error))
		return NULL;
	ck_cipher_seal(&cipher, 0, (struct ck_span){master, CK_KEY_SIZE}, key.sealed);
	OPENSSL_cleanse(&cipher, sizeof(cipher));
	return encode_key(&key);
}

static bool reject(const struct ck_secret *secret, GError **error)
{
	return ck_fail(error, EKEYREJECTED, "wrong %s",
		       secret->kind == CK_SECRET_KEY_FILE ? "key file" : "password");
}

bool ck_key_unwrap(const struct ck_config *config, GBytes *wrapped, const struct ck_secret *secret,
		   uint8_t master[CK_KEY_SIZE], GError **error)
{
	struct wrapped_key key = {0};
	struct ck_cipher cipher;
	struct ck_span plain;
	uint8_t scratch[sizeof(key.sealed)];

	if (!decode_key(wrapped, &key, error))
		return false;
	if (key.info.kind != secret->kind)
		return reject(secret, error);
	if (!wrapping_cipher(config, &key, secret->bytes, &cipher, error))
		return false;

	bool opened = ck_cipher_open(&cipher, 0, (struct ck_span){key.sealed, sizeof(key.sealed)},
				     scratch, &plain);
	if (opened)
		memcpy(master, plain.bytes, CK_KEY_SIZE);
	OPENSSL_cleanse(&cipher, sizeof(cipher));
	OPENSSL_cleanse(scratch, sizeof(scratch));
	return opened || reject(secret, error);
}

bool ck_key_describe(GBytes *wrapped, struct ck_key_info *info, GError **error)
{
	struct wrapped_key key = {0};

	if (!decode_key(wrapped, &key, error))
		return false;
	*info = key.info;
	return true;
}
