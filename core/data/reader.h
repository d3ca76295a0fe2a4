/*
 * The read pipeline: chunks from memory, the cache or the store, always verified. Thread-safe.
 * Missing or damaged data is EBADMSG; concurrent readers of a chunk share one fetch.
 */
#pragma once
#include "core/data/blocks.h"
#include "core/data/data.h"
#include "core/format/content.h"

typedef struct ck_reader ck_reader;

/* A chunk, or a hole if the id is zero, and where it lies in its file. */
struct ck_extent {
	struct ck_id id;
	uint64_t offset;
	uint64_t size;
};

/* Plain bytes of file data. */
struct ck_read_counters {
	uint64_t from_cache, from_store;
};

ck_reader *ck_reader_new(const struct ck_data *data);
void ck_reader_free(ck_reader *reader);
const struct ck_data *ck_reader_data(const ck_reader *reader);
struct ck_read_counters ck_reader_counters(ck_reader *reader);
ck_blocks *ck_reader_blocks(ck_reader *reader);
/* For tasks that call ck_reader_get(), and so wait for the store or a disk. */
ck_pool *ck_reader_pool(ck_reader *reader);

/* One directory node or chunk list. */
GBytes *ck_reader_get_node(ck_reader *reader, const struct ck_id *id, GError **error);
/* The bytes of each extent, none a hole, in order. What the cache lacks comes in one wave. */
GPtrArray *ck_reader_get(ck_reader *reader, const struct ck_extent *extents, size_t count,
			 GError **error);
/*
 * Starts fetching in the background, in requests of a few MiB, and returns. Holes and what is
 * local or under way are skipped, as is all past CK_PREFETCH_MAX bytes that await a reader.
 */
#define CK_PREFETCH_MAX (96 * CK_MIB)
void ck_reader_prefetch(ck_reader *reader, const struct ck_extent *extents, size_t count);
/* Lets every cache disk start on chunks that are far ahead of the caller. */
void ck_reader_hint(ck_reader *reader, const struct ck_extent *extents, size_t count);
/* As ck_reader_get(), but from the cache alone: NULL unless it has them all. */
GPtrArray *ck_reader_get_local(ck_reader *reader, const struct ck_extent *extents, size_t count);
/* Keeps a chunk in memory for a while, for a caller that used only part of it. */
void ck_reader_keep(ck_reader *reader, const struct ck_id *id, GBytes *bytes);
/* The parts of a content whose height is above 0, as struct ck_content. */
GArray *ck_reader_get_list(ck_reader *reader, const struct ck_content *list, GError **error);
