#include "core/data/ranges.h"

/* Reading over a gap this wide costs less than one more request. */
#define GAP_MAX (256 * CK_KIB)
#define RANGE_MAX (16 * CK_MIB)

struct range {
	const struct ck_data *data;
	ck_blocks *blocks; /* if it is read through them */
	struct ck_pack pack;
	uint32_t start, end;
	struct ck_stored **members;
	size_t count;
};

static int compare_places(const void *left, const void *right)
{
	const struct ck_chunk *a = (*(struct ck_stored *const *)left)->chunk;
	const struct ck_chunk *b = (*(struct ck_stored *const *)right)->chunk;
	int order = ck_pack_id_compare(&a->pack, &b->pack);

	return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

static bool read_range(void *task, GError **error)
{
	struct range *range = task;
	uint32_t size = range->end - range->start;
	g_autoptr(GError) failure = NULL;
	g_autoptr(GBytes) bytes = range->blocks ? ck_blocks_read(range->blocks, &range->pack,
								 range->start, size, &failure)
						: ck_log_read_pack(range->data->log, &range->pack,
								   range->start, size, &failure);

	if (failure && !ck_error_is(failure, ENOENT) && !ck_error_is(failure, EBADMSG))
		return ck_fail_with(error, failure);
	for (size_t i = 0; i < range->count; i++) {
		struct ck_stored *member = range->members[i];

		if (bytes)
			member->bytes =
				g_bytes_new_from_bytes(bytes, member->chunk->offset - range->start,
						       member->chunk->stored_size);
		else
			member->error = g_error_copy(failure);
	}
	return true;
}

static bool is_small_fry(const struct ck_pack *pack, const struct ck_chunk *chunk)
{
	return pack->kind == CK_KIND_TREE || chunk->codec == CK_CODEC_DELTA;
}

static bool can_join(const struct range *range, const struct ck_chunk *chunk)
{
	size_t size = chunk->offset + chunk->stored_size - range->start;

	if (!ck_pack_id_equal(&range->pack.id, &chunk->pack))
		return false;
	if (range->blocks)
		return chunk->offset / CK_BLOCK_SIZE == range->start / CK_BLOCK_SIZE;
	return chunk->offset <= range->end + GAP_MAX && size <= RANGE_MAX;
}

bool ck_ranges_read(const struct ck_data *data, ck_blocks *blocks, GPtrArray *wanted, bool apart,
		    GError **error)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct range));
	struct range *last = NULL;

	g_ptr_array_sort(wanted, compare_places);
	for (size_t i = 0; i < wanted->len; i++) {
		struct ck_stored **member = (struct ck_stored **)&wanted->pdata[i];
		const struct ck_chunk *chunk = (*member)->chunk;

		if (!last || apart || !can_join(last, chunk)) {
			struct range range = {
				.data = data, .start = chunk->offset, .members = member};

			last = NULL;
			if (!ck_log_find_pack(data->log, &chunk->pack, &range.pack) ||
			    chunk->offset + chunk->stored_size > range.pack.trailer_offset) {
				g_set_error(&(*member)->error, CK_ERROR, ENOENT, "%s is gone",
					    ck_pack_name(&chunk->pack).text);
				continue;
			}
			range.blocks = is_small_fry(&range.pack, chunk) ? blocks : NULL;
			g_array_append_val(ranges, range);
			last = &g_array_index(ranges, struct range, ranges->len - 1);
		}
		last->end = chunk->offset + chunk->stored_size;
		last->count++;
	}
	return ck_pool_map(data->requests, read_range, ranges->data, sizeof(struct range),
			   ranges->len, error);
}
