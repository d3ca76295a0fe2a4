/*
 * Where each chunk is: the trailers of the log's packs, in a local database. Thread-safe.
 *
 * A chunk may have several copies. A copy is usable if its pack is live and each of its bases has
 * a usable copy of lower depth; the shallowest usable one counts. So the index follows from the set
 * of packs alone, in any order, and no race between writers can make a cycle or a dangling delta.
 */
#pragma once
#include "core/index/kv.h"
#include "core/log/log.h"

typedef struct ck_index ck_index;

/* Trailers are also kept in `directories` (NULL-terminated), for this host's other processes. */
ck_index *ck_index_new(ck_kv *kv, ck_log *log, const struct ck_identity *identity,
		       ck_pool *requests, const char *const *directories);
void ck_index_free(ck_index *index);

/*
 * Brings in the packs that the log has gained: the tree's, and with CK_KIND_DATA all. A pack whose
 * trailer is missing or damaged is passed over, so its chunks count as absent.
 */
bool ck_index_sync(ck_index *index, enum ck_kind kind, GError **error);
/* Spares the next sync a request, for a pack that this process wrote. */
void ck_index_add(ck_index *index, const struct ck_pack *pack, const GArray *chunks,
		  struct ck_span trailer);
/* Empties the local database, so that the next sync builds it from the trailers again. */
void ck_index_reset(ck_index *index);
/* A pack's chunks, as struct ck_chunk; NULL if it is not indexed. */
GArray *ck_index_pack_chunks(ck_index *index, const struct ck_pack_id *id);
/* The same, from the trailer in the store. */
GArray *ck_index_read_trailer(ck_index *index, const struct ck_pack *pack, GError **error);

/* Every indexed copy, shallowest first, whatever became of its pack; NULL if there is none. */
GArray *ck_index_copies(ck_index *index, const struct ck_id *id);
/* The newest chunk with a cut of this key at that side. It may be gone. */
bool ck_index_similar(ck_index *index, enum ck_side side, uint32_t key, struct ck_id *id);
