#include "core/data/lister.h"

#include "core/data/encode.h"

/* Lists end where ids say so, so that an insertion changes only the list that it is in. */
#define LIST_MIN 32
#define LIST_SPREAD 128

struct ck_lister {
	ck_claim *claim;
	/* Parts that await a list of the next height. Those of a higher level come first in the
	 * file. */
	GArray *levels[CK_CONTENT_HEIGHT_MAX + 1];
};

ck_lister *ck_lister_new(ck_claim *claim)
{
	ck_lister *lister = g_new0(ck_lister, 1);

	lister->claim = claim;
	return lister;
}

void ck_lister_free(ck_lister *lister)
{
	for (size_t i = 0; i < G_N_ELEMENTS(lister->levels); i++)
		g_clear_pointer(&lister->levels[i], g_array_unref);
	g_free(lister);
}

static bool push(ck_lister *lister, size_t level, const struct ck_content *part, GError **error);

/* Makes one part of all on a level, and empties it. */
static bool gather(ck_lister *lister, size_t level, struct ck_content *whole, GError **error)
{
	g_autoptr(GArray) parts = g_steal_pointer(&lister->levels[level]);

	*whole = g_array_index(parts, struct ck_content, 0);
	if (parts->len == 1)
		return true;

	*whole = (struct ck_content){0};
	for (size_t i = 0; i < parts->len; i++) {
		const struct ck_content *part = &g_array_index(parts, struct ck_content, i);

		whole->size += part->size;
		if (!ck_id_is_zero(&part->id))
			whole->height = level + 1;
	}
	if (!whole->height)
		return true;
	if (whole->height > CK_CONTENT_HEIGHT_MAX)
		return ck_fail(error, EFBIG, "the file is in too many pieces; copy it with cat");

	g_autoptr(GBytes) list = ck_list_encode((struct ck_content *)parts->data, parts->len);
	return ck_encode_node(lister->claim, list, &whole->id, error);
}

static bool close_level(ck_lister *lister, size_t level, GError **error)
{
	struct ck_content whole;

	return !lister->levels[level] ||
	       (gather(lister, level, &whole, error) && push(lister, level + 1, &whole, error));
}

static bool push(ck_lister *lister, size_t level, const struct ck_content *part, GError **error)
{
	if (!lister->levels[level])
		lister->levels[level] = g_array_new(false, false, sizeof(struct ck_content));

	size_t count = g_array_append_vals(lister->levels[level], part, 1)->len;
	bool is_boundary = part->id.bytes[CK_ID_SIZE - 1] % LIST_SPREAD == 1;
	if (count < CK_LIST_MAX && (count < LIST_MIN || !is_boundary))
		return true;
	return close_level(lister, level, error);
}

bool ck_lister_add(ck_lister *lister, const struct ck_content *part, GError **error)
{
	for (size_t level = 0; level < part->height; level++)
		if (!close_level(lister, level, error))
			return false;
	return push(lister, part->height, part, error);
}

static bool has_parts_above(const ck_lister *lister, size_t level)
{
	while (++level < G_N_ELEMENTS(lister->levels))
		if (lister->levels[level])
			return true;
	return false;
}

bool ck_lister_finish(ck_lister *lister, struct ck_content *content, GError **error)
{
	size_t level = 0;

	for (; has_parts_above(lister, level); level++)
		if (!close_level(lister, level, error))
			return false;
	*content = (struct ck_content){0};
	return !lister->levels[level] || gather(lister, level, content, error);
}
