/* The name of a chunk, or of a commit: a 256-bit hash of its bytes. */
#pragma once
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define CK_ID_SIZE 32

/* All zeros stands for "nothing". */
struct ck_id {
	uint8_t bytes[CK_ID_SIZE];
};

struct ck_id_text {
	char text[2 * CK_ID_SIZE + 1];
};

static inline gboolean ck_id_equal(const void *a, const void *b)
{
	return memcmp(a, b, CK_ID_SIZE) == 0;
}

static inline bool ck_id_is_zero(const struct ck_id *id)
{
	return ck_id_equal(id, &(struct ck_id){0});
}

/* For GHashTable. Serves every key that starts with four random bytes. */
static inline guint ck_id_hash(const void *id)
{
	guint hash;

	memcpy(&hash, id, sizeof(hash));
	return hash;
}

/* At most CK_ID_SIZE bytes, in lower case. */
static inline struct ck_id_text ck_hex(const void *bytes, size_t size)
{
	struct ck_id_text hex = {0};

	for (size_t i = 0; i < size; i++)
		g_snprintf(hex.text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
	return hex;
}

static inline struct ck_id_text ck_id_hex(const struct ck_id *id)
{
	return ck_hex(id, sizeof(*id));
}
