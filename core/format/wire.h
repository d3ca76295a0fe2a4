/* The pieces that every record is made of: LEB128 numbers, little-endian words and byte strings. */
#pragma once
#include "core/format/codec.h"

void ck_wire_put(GByteArray *out, const void *bytes, size_t size);
void ck_wire_put_number(GByteArray *out, uint64_t value);
void ck_wire_put_signed(GByteArray *out, int64_t value);
void ck_wire_put_u32(GByteArray *out, uint32_t value);
void ck_wire_put_u64(GByteArray *out, uint64_t value);
void ck_wire_put_string(GByteArray *out, struct ck_span string);
/* A count, then elements that are plain bytes. */
void ck_wire_put_array(GByteArray *out, GArray *array);

/* Once a read fails, it and all later ones give zeros: check once, at the end. */
struct ck_wire {
	struct ck_span rest;
	bool failed;
};

void ck_wire_require(struct ck_wire *in, bool condition);
void ck_wire_get(struct ck_wire *in, void *bytes, size_t size);
uint64_t ck_wire_get_number(struct ck_wire *in, uint64_t most);
int64_t ck_wire_get_signed(struct ck_wire *in);
uint32_t ck_wire_get_u32(struct ck_wire *in);
uint64_t ck_wire_get_u64(struct ck_wire *in);
struct ck_span ck_wire_get_string(struct ck_wire *in, size_t most);
/* A string that is not empty and has no NUL. Never NULL. */
char *ck_wire_get_text(struct ck_wire *in, size_t most);
/* A number of nanoseconds, small enough that adding a few cannot overflow. */
int64_t ck_wire_get_time(struct ck_wire *in);
/* The number of items that follow, refused if they cannot fit at `item_size` bytes or more each. */
size_t ck_wire_get_count(struct ck_wire *in, size_t item_size);
void ck_wire_get_array(struct ck_wire *in, GArray *array);
/* EBADMSG unless every read succeeded and nothing is left. */
bool ck_wire_finish(const struct ck_wire *in, GError **error);

static inline struct ck_span ck_span_of(GBytes *bytes)
{
	struct ck_span span = {0};

	if (bytes)
		span.bytes = g_bytes_get_data(bytes, &span.size);
	return span;
}

static inline struct ck_span ck_span_of_array(const GByteArray *array)
{
	return (struct ck_span){array->data, array->len};
}

static inline struct ck_span ck_span_of_text(const char *text)
{
	return (struct ck_span){(const uint8_t *)text, text ? strlen(text) : 0};
}
