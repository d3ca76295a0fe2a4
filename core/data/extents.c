#include "core/data/extents.h"

/* A range of a forged file can have as many extents as bytes. */
#define COLLECTED_MAX 131072

struct walk {
	ck_reader *reader;
	uint64_t start, end;
	ck_extent_fn *visit;
	void *context;
};

static bool walk_part(const struct walk *walk, const struct ck_content *part, uint64_t offset,
		      GError **error)
{
	if (offset >= walk->end || offset + part->size <= walk->start)
		return true;
	if (part->height == 0)
		return walk->visit(&(struct ck_extent){part->id, offset, part->size}, walk->context,
				   error);

	g_autoptr(GArray) parts = ck_reader_get_list(walk->reader, part, error);
	for (size_t i = 0; parts && i < parts->len; i++) {
		const struct ck_content *child = &g_array_index(parts, struct ck_content, i);

		if (!walk_part(walk, child, offset, error))
			return false;
		offset += child->size;
	}
	return parts;
}

bool ck_extents_walk(ck_reader *reader, const struct ck_content *content, uint64_t offset,
		     uint64_t size, ck_extent_fn *visit, void *context, GError **error)
{
	if (offset >= content->size || !size)
		return true;

	struct walk walk = {reader, offset, offset + MIN(size, content->size - offset), visit,
			    context};
	return walk_part(&walk, content, 0, error);
}

static bool append_extent(const struct ck_extent *extent, void *extents, GError **error)
{
	g_array_append_vals(extents, extent, 1);
	return true;
}

static bool collect_extent(const struct ck_extent *extent, void *extents, GError **error)
{
	return ((GArray *)extents)->len < COLLECTED_MAX && append_extent(extent, extents, error);
}

void ck_extents_collect(ck_reader *reader, const struct ck_content *content, uint64_t offset,
			uint64_t size, GArray *extents)
{
	ck_extents_walk(reader, content, offset, size, collect_extent, extents, NULL);
}

static bool measure(ck_reader *reader, GHashTable *measured, const struct ck_content *part,
		    uint64_t *bytes, GError **error)
{
	const struct ck_extent *known = g_hash_table_lookup(measured, &part->id);
	if (known || !part->height) {
		*bytes += known ? known->size : ck_id_is_zero(&part->id) ? 0 : part->size;
		return true;
	}

	struct ck_extent sum = {.id = part->id};
	g_autoptr(GArray) parts = ck_reader_get_list(reader, part, error);
	for (size_t i = 0; parts && i < parts->len; i++)
		if (!measure(reader, measured, &g_array_index(parts, struct ck_content, i),
			     &sum.size, error))
			return false;
	g_hash_table_add(measured, g_memdup2(&sum, sizeof(sum)));
	*bytes += sum.size;
	return parts;
}

bool ck_extents_measure(ck_reader *reader, const struct ck_content *content, uint64_t *bytes,
			GError **error)
{
	g_autoptr(GHashTable) measured =
		g_hash_table_new_full(ck_id_hash, ck_id_equal, g_free, NULL);

	*bytes = 0;
	return measure(reader, measured, content, bytes, error);
}

static GPtrArray *get_chunks(ck_reader *reader, const GArray *extents, GError **error)
{
	g_autofree struct ck_extent *filled = g_new(struct ck_extent, extents->len);
	size_t count = 0;

	for (size_t i = 0; i < extents->len; i++)
		if (!ck_id_is_zero(&g_array_index(extents, struct ck_extent, i).id))
			filled[count++] = g_array_index(extents, struct ck_extent, i);
	return ck_reader_get(reader, filled, count, error);
}

GPtrArray *ck_extents_read(ck_reader *reader, const struct ck_content *content, uint64_t offset,
			   size_t size, GError **error)
{
	g_autoptr(GArray) extents = g_array_new(false, false, sizeof(struct ck_extent));
	if (!ck_extents_walk(reader, content, offset, size, append_extent, extents, error))
		return NULL;

	g_autoptr(GPtrArray) chunks = get_chunks(reader, extents, error);
	if (!chunks)
		return NULL;

	GPtrArray *pieces = g_ptr_array_new_full(extents->len, (GDestroyNotify)g_bytes_unref);
	for (size_t i = 0, next = 0; i < extents->len; i++) {
		const struct ck_extent *extent = &g_array_index(extents, struct ck_extent, i);
		uint64_t skipped = offset - extent->offset;
		size_t used = MIN(size, extent->size - skipped);

		offset += used;
		size -= used;
		if (ck_id_is_zero(&extent->id)) {
			g_ptr_array_add(pieces, g_bytes_new_take(g_malloc0(used), used));
			continue;
		}
		GBytes *chunk = chunks->pdata[next++];
		g_ptr_array_add(pieces, g_bytes_new_from_bytes(chunk, skipped, used));
		if (skipped + used < extent->size)
			ck_reader_keep(reader, &extent->id, chunk);
	}
	return pieces;
}
