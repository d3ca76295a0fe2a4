/* Where each range of an open file's bytes is at the moment. The gaps between pieces are holes. */
#pragma once
#include "core/format/content.h"

enum ck_piece_kind {
	CK_PIECE_MEMORY,
	CK_PIECE_SCRATCH, /* in the scratch file, at the same offset */
	CK_PIECE_STORED,
};

struct ck_piece {
	enum ck_piece_kind kind;
	uint64_t offset, size;
	uint64_t skip; /* of `bytes` or `content`, before the piece starts */
	GBytes *bytes;
	struct ck_content content;
	uint64_t epoch; /* at which `content` was in the tree */
};

struct ck_pieces {
	GTree *by_offset;
	size_t memory; /* the size of those in memory */
};

static inline uint64_t ck_piece_end(const struct ck_piece *piece)
{
	return piece->offset + piece->size;
}

/* The part of a piece within a range that it overlaps. It borrows the piece's bytes. */
struct ck_piece ck_piece_clip(const struct ck_piece *piece, uint64_t start, uint64_t end);

void ck_pieces_init(struct ck_pieces *pieces);
void ck_pieces_clear(struct ck_pieces *pieces);
/* The first piece that ends after `offset`, or NULL. Good until the next change. */
const struct ck_piece *ck_pieces_from(const struct ck_pieces *pieces, uint64_t offset);
/* Makes the range a hole. */
void ck_pieces_cut(struct ck_pieces *pieces, uint64_t start, uint64_t end);
/* Lays a copy of the piece over whatever was there. */
void ck_pieces_put(struct ck_pieces *pieces, const struct ck_piece *piece);
