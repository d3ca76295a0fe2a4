#include "core/format/content.h"

#include "core/format/chunker.h"

/* The low bits of one number: 0 for a hole, else the height plus one. */
#define SHAPE_BITS 4

void ck_content_encode(GByteArray *out, const struct ck_content *content)
{
	unsigned shape = ck_id_is_zero(&content->id) ? 0 : content->height + 1;

	ck_wire_put_number(out, content->size << SHAPE_BITS | shape);
	if (shape)
		ck_wire_put(out, &content->id, sizeof(content->id));
}

struct ck_content ck_content_decode(struct ck_wire *in)
{
	uint64_t number = ck_wire_get_number(in, UINT64_MAX);
	unsigned shape = number & ((1 << SHAPE_BITS) - 1);
	struct ck_content content = {.size = number >> SHAPE_BITS};

	ck_wire_require(in, content.size <= (shape == 1 ? CK_CHUNK_MAX : CK_CONTENT_SIZE_MAX));
	if (shape) {
		content.height = shape - 1;
		ck_wire_get(in, &content.id, sizeof(content.id));
		ck_wire_require(in, content.size && content.height <= CK_CONTENT_HEIGHT_MAX &&
					    !ck_id_is_zero(&content.id));
	}
	return content;
}

GBytes *ck_list_encode(const struct ck_content *parts, size_t count)
{
	GByteArray *out = g_byte_array_sized_new(count * (CK_ID_SIZE + 4));

	for (size_t i = 0; i < count; i++)
		ck_content_encode(out, &parts[i]);
	return g_byte_array_free_to_bytes(out);
}

GArray *ck_list_decode(struct ck_span bytes, const struct ck_content *list, GError **error)
{
	g_autoptr(GArray) parts = g_array_new(false, false, sizeof(struct ck_content));
	struct ck_wire in = {.rest = bytes};
	uint64_t total = 0;
	bool has_data = false;

	while (in.rest.size) {
		struct ck_content part = ck_content_decode(&in);

		ck_wire_require(&in, part.size && part.height < list->height &&
					     parts->len < CK_LIST_MAX);
		total += part.size;
		has_data |= !ck_id_is_zero(&part.id);
		g_array_append_val(parts, part);
	}
	/* Lists of lists of tiny holes would take for ever to walk, and write nothing. */
	ck_wire_require(&in, total == list->size && has_data);
	return ck_wire_finish(&in, error) ? g_steal_pointer(&parts) : NULL;
}
