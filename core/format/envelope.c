#include "core/format/envelope.h"

#include "core/format/checksum.h"
#include "core/util/random.h"

/*
 * salt (if encrypted) | sealed(codec | size | stored record | checksum of the label and record)
 *
 * The salt matters because a name alone is not unique: racers write the same commit number.
 */
#define SALT_SIZE 16
#define HEADER_SIZE_MAX 11

/* Keeps a small object from claiming a huge buffer. Real records are mostly random ids. */
#define EXPANSION_MAX 32

static GByteArray *make_label(const struct ck_identity *identity, const char *name,
			      struct ck_span salt)
{
	GByteArray *label = g_byte_array_new();

	ck_wire_put(label, identity->repo, sizeof(identity->repo));
	ck_wire_put_string(label, ck_span_of_text(name));
	ck_wire_put(label, salt.bytes, salt.size);
	return label;
}

static uint64_t bound_checksum(const GByteArray *label, struct ck_span record)
{
	return ck_checksum(label->data, label->len) ^ ck_checksum(record.bytes, record.size);
}

GBytes *ck_envelope_seal(const struct ck_identity *identity, const char *name,
			 struct ck_span record)
{
	uint8_t salt[SALT_SIZE];
	size_t salt_size = ck_keys_encrypt(identity->keys) ? SALT_SIZE : 0;
	ck_random_fill(salt, salt_size);
	g_autoptr(GByteArray) label = make_label(identity, name, (struct ck_span){salt, salt_size});

	enum ck_codec codec;
	g_autofree uint8_t *scratch = g_malloc(record.size);
	struct ck_span stored = ck_codec_encode(record, (struct ck_span){0}, scratch, &codec);
	if (stored.size < record.size / EXPANSION_MAX) {
		stored = record;
		codec = CK_CODEC_RAW;
	}
	g_autoptr(GByteArray) body = g_byte_array_sized_new(stored.size + 2 * HEADER_SIZE_MAX);
	ck_wire_put_number(body, codec);
	ck_wire_put_number(body, record.size);
	ck_wire_put_string(body, stored);
	ck_wire_put_u64(body, bound_checksum(label, record));

	struct ck_cipher cipher = ck_keys_cipher(identity->keys, label->data, label->len);
	size_t size = salt_size + body->len + ck_cipher_overhead(&cipher);
	uint8_t *envelope = g_malloc(size);
	memcpy(envelope, salt, salt_size);
	ck_cipher_seal(&cipher, 0, ck_span_of_array(body), envelope + salt_size);
	return g_bytes_new_take(envelope, size);
}

static GBytes *open_body(struct ck_span body, const GByteArray *label, size_t limit)
{
	struct ck_wire in = {.rest = body};
	enum ck_codec codec = ck_wire_get_number(&in, CK_CODEC_ZSTD);
	size_t size = ck_wire_get_number(&in, limit);
	struct ck_span stored = ck_wire_get_string(&in, limit);
	uint64_t checksum = ck_wire_get_u64(&in);
	if (!ck_wire_finish(&in, NULL) || stored.size < size / EXPANSION_MAX)
		return NULL;

	g_autofree uint8_t *record = g_try_malloc(size);
	if (!record || !ck_codec_decode(codec, stored, (struct ck_span){0}, record, size) ||
	    checksum != bound_checksum(label, (struct ck_span){record, size}))
		return NULL;
	return g_bytes_new_take(g_steal_pointer(&record), size);
}

GBytes *ck_envelope_open(const struct ck_identity *identity, const char *name,
			 struct ck_span envelope, size_t limit, GError **error)
{
	struct ck_span salt = {envelope.bytes, ck_keys_encrypt(identity->keys) ? SALT_SIZE : 0};
	GBytes *record = NULL;

	if (envelope.size > salt.size) {
		g_autoptr(GByteArray) label = make_label(identity, name, salt);
		struct ck_cipher cipher = ck_keys_cipher(identity->keys, label->data, label->len);
		struct ck_span sealed = {envelope.bytes + salt.size, envelope.size - salt.size};
		g_autofree uint8_t *scratch = g_malloc(sealed.size);
		struct ck_span body;

		if (ck_cipher_open(&cipher, 0, sealed, scratch, &body))
			record = open_body(body, label, limit);
	}
	if (!record)
		g_set_error(error, CK_ERROR, EBADMSG, "%s is damaged, or not this repository's",
			    name);
	return record;
}
