#include "core/ops/mount/pieces.h"

struct ck_piece ck_piece_clip(const struct ck_piece *piece, uint64_t start, uint64_t end)
{
	struct ck_piece part = *piece;

	part.offset = MAX(piece->offset, start);
	part.size = MIN(ck_piece_end(piece), end) - part.offset;
	part.skip += part.offset - piece->offset;
	return part;
}

static int compare_offsets(const void *a, const void *b, void *unused)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static void free_piece(void *piece)
{
	g_bytes_unref(((struct ck_piece *)piece)->bytes);
	g_free(piece);
}

void ck_pieces_init(struct ck_pieces *pieces)
{
	*pieces = (struct ck_pieces){g_tree_new_full(compare_offsets, NULL, NULL, free_piece), 0};
}

void ck_pieces_clear(struct ck_pieces *pieces)
{
	g_tree_unref(pieces->by_offset);
}

static struct ck_piece *find_from(const struct ck_pieces *pieces, uint64_t offset)
{
	GTreeNode *after = g_tree_upper_bound(pieces->by_offset, &offset);
	GTreeNode *before =
		after ? g_tree_node_previous(after) : g_tree_node_last(pieces->by_offset);

	if (before && ck_piece_end(g_tree_node_value(before)) > offset)
		return g_tree_node_value(before);
	return after ? g_tree_node_value(after) : NULL;
}

const struct ck_piece *ck_pieces_from(const struct ck_pieces *pieces, uint64_t offset)
{
	return find_from(pieces, offset);
}

static void insert(struct ck_pieces *pieces, struct ck_piece piece)
{
	struct ck_piece *copy = g_memdup2(&piece, sizeof(piece));

	if (piece.kind == CK_PIECE_MEMORY) {
		const uint8_t *bytes = g_bytes_get_data(piece.bytes, NULL);

		/* A remnant must not keep alive much more than it is counted for. */
		if (piece.size < g_bytes_get_size(piece.bytes) / 2) {
			copy->bytes = g_bytes_new(bytes + piece.skip, piece.size);
			copy->skip = 0;
		} else {
			g_bytes_ref(piece.bytes);
		}
		pieces->memory += piece.size;
	}
	g_tree_insert(pieces->by_offset, &copy->offset, copy);
}

void ck_pieces_cut(struct ck_pieces *pieces, uint64_t start, uint64_t end)
{
	struct ck_piece *piece;

	while (start < end && (piece = find_from(pieces, start)) && piece->offset < end) {
		g_tree_steal(pieces->by_offset, &piece->offset);
		if (piece->kind == CK_PIECE_MEMORY)
			pieces->memory -= piece->size;
		if (piece->offset < start)
			insert(pieces, ck_piece_clip(piece, 0, start));
		if (ck_piece_end(piece) > end)
			insert(pieces, ck_piece_clip(piece, end, UINT64_MAX));
		free_piece(piece);
	}
}

static bool continues(const struct ck_piece *before, const struct ck_piece *piece)
{
	if (ck_piece_end(before) != piece->offset || before->kind != piece->kind)
		return false;
	if (piece->kind != CK_PIECE_STORED)
		return piece->kind == CK_PIECE_SCRATCH;
	return before->skip + before->size == piece->skip && before->epoch == piece->epoch &&
	       ck_id_equal(&before->content.id, &piece->content.id) &&
	       before->content.size == piece->content.size &&
	       before->content.height == piece->content.height;
}

void ck_pieces_put(struct ck_pieces *pieces, const struct ck_piece *piece)
{
	if (!piece->size)
		return;
	ck_pieces_cut(pieces, piece->offset, ck_piece_end(piece));

	struct ck_piece *before = piece->offset ? find_from(pieces, piece->offset - 1) : NULL;
	if (before && continues(before, piece))
		before->size += piece->size;
	else
		insert(pieces, *piece);
}
