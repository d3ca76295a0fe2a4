/*
 * Small chunks (deltas, directories) lie close together and are wanted a few at a time. They are
 * read in aligned blocks that stay in memory for a while, so one request serves many. Thread-safe.
 */
#pragma once
#include "core/log/log.h"

#define CK_BLOCK_SIZE (512 * CK_KIB)

typedef struct ck_blocks ck_blocks;

ck_blocks *ck_blocks_new(ck_log *log);
void ck_blocks_free(ck_blocks *blocks);

/* Bytes of a pack, which may span two blocks. */
GBytes *ck_blocks_read(ck_blocks *blocks, const struct ck_pack *pack, uint32_t offset,
		       uint32_t size, GError **error);
/* After bytes of the pack at this offset proved to be damaged. */
void ck_blocks_forget(ck_blocks *blocks, const struct ck_pack_id *pack, uint32_t offset);
