#include "core/format/wire.h"

void ck_wire_put(GByteArray *out, const void *bytes, size_t size)
{
	if (size)
		g_byte_array_append(out, bytes, size);
}

void ck_wire_put_number(GByteArray *out, uint64_t value)
{
	uint8_t bytes[10];
	size_t size = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[size++] = value | 0x80;
	bytes[size++] = value;
	ck_wire_put(out, bytes, size);
}

void ck_wire_put_signed(GByteArray *out, int64_t value)
{
	uint64_t doubled = (uint64_t)value << 1;

	ck_wire_put_number(out, value < 0 ? ~doubled : doubled);
}

void ck_wire_put_u32(GByteArray *out, uint32_t value)
{
	ck_wire_put(out, &(uint32_t){GUINT32_TO_LE(value)}, sizeof(value));
}

void ck_wire_put_u64(GByteArray *out, uint64_t value)
{
	ck_wire_put(out, &(uint64_t){GUINT64_TO_LE(value)}, sizeof(value));
}

void ck_wire_put_string(GByteArray *out, struct ck_span string)
{
	ck_wire_put_number(out, string.size);
	ck_wire_put(out, string.bytes, string.size);
}

void ck_wire_put_array(GByteArray *out, GArray *array)
{
	ck_wire_put_number(out, array->len);
	ck_wire_put(out, array->data, (size_t)array->len * g_array_get_element_size(array));
}

void ck_wire_require(struct ck_wire *in, bool condition)
{
	if (!condition)
		*in = (struct ck_wire){.failed = true};
}

static struct ck_span take(struct ck_wire *in, size_t size)
{
	ck_wire_require(in, size <= in->rest.size);
	if (in->failed || !size)
		return (struct ck_span){0};

	struct ck_span taken = {in->rest.bytes, size};
	in->rest.bytes += size;
	in->rest.size -= size;
	return taken;
}

void ck_wire_get(struct ck_wire *in, void *bytes, size_t size)
{
	struct ck_span taken = take(in, size);

	if (taken.size)
		memcpy(bytes, taken.bytes, size);
	else
		memset(bytes, 0, size);
}

uint64_t ck_wire_get_number(struct ck_wire *in, uint64_t most)
{
	uint64_t value = 0;
	uint8_t byte = 0x80;

	for (unsigned shift = 0; byte & 0x80; shift += 7) {
		ck_wire_get(in, &byte, 1);
		ck_wire_require(in, shift < 63 || byte <= 1);
		if (in->failed)
			return 0;
		value |= (uint64_t)(byte & 0x7f) << shift;
	}
	ck_wire_require(in, value <= most);
	return in->failed ? 0 : value;
}

int64_t ck_wire_get_signed(struct ck_wire *in)
{
	uint64_t value = ck_wire_get_number(in, UINT64_MAX);

	return (int64_t)(value & 1 ? ~(value >> 1) : value >> 1);
}

uint32_t ck_wire_get_u32(struct ck_wire *in)
{
	uint32_t value;

	ck_wire_get(in, &value, sizeof(value));
	return GUINT32_FROM_LE(value);
}

uint64_t ck_wire_get_u64(struct ck_wire *in)
{
	uint64_t value;

	ck_wire_get(in, &value, sizeof(value));
	return GUINT64_FROM_LE(value);
}

struct ck_span ck_wire_get_string(struct ck_wire *in, size_t most)
{
	return take(in, ck_wire_get_number(in, most));
}

char *ck_wire_get_text(struct ck_wire *in, size_t most)
{
	struct ck_span text = ck_wire_get_string(in, most);

	ck_wire_require(in, text.size && !memchr(text.bytes, 0, text.size));
	return in->failed ? g_strdup("") : g_strndup((const char *)text.bytes, text.size);
}

int64_t ck_wire_get_time(struct ck_wire *in)
{
	return (int64_t)ck_wire_get_number(in, INT64_MAX / 8 * 7);
}

size_t ck_wire_get_count(struct ck_wire *in, size_t item_size)
{
	return ck_wire_get_number(in, in->rest.size / item_size);
}

void ck_wire_get_array(struct ck_wire *in, GArray *array)
{
	size_t item_size = g_array_get_element_size(array);
	struct ck_span items = take(in, ck_wire_get_count(in, item_size) * item_size);

	g_array_append_vals(array, items.bytes, items.size / item_size);
}

bool ck_wire_finish(const struct ck_wire *in, GError **error)
{
	return (!in->failed && !in->rest.size) ||
	       ck_fail(error, EBADMSG, "the record is malformed or past a limit of the format");
}
