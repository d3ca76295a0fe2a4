/* Local key-value state. All of it can be rebuilt, so a fault here never fails the caller. */
#pragma once
#include "core/format/id.h"
#include "core/format/wire.h"

typedef struct ck_kv ck_kv;
typedef struct ck_kv_batch ck_kv_batch;

/* The first byte of every key. */
enum ck_kv_space {
	CK_KV_CHUNK = 'c',   /* chunk id: its copies */
	CK_KV_SIMILAR = 's', /* similarity key: the newest chunk that has it */
	CK_KV_PACK = 'p',    /* pack id: present once the pack is indexed */
	CK_KV_TRAILER = 't', /* pack id: its chunks */
	CK_KV_STAT = 'f',    /* the stat cache of `save` */
	CK_KV_MARK = 'm',    /* marks that a survey had no memory for */
};

/* A key whose name is at most an id long. */
struct ck_kv_key {
	uint8_t bytes[1 + CK_ID_SIZE];
};

static inline struct ck_span ck_kv_key(struct ck_kv_key *room, enum ck_kv_space space,
				       const void *name, size_t size)
{
	room->bytes[0] = space;
	memcpy(room->bytes + 1, name, size);
	return (struct ck_span){room->bytes, 1 + size};
}

/* The key for *name, good until the end of the enclosing block. */
#define CK_KV_KEY(space, name) ck_kv_key(&(struct ck_kv_key){0}, space, name, sizeof(*(name)))

typedef void ck_kv_visit_fn(struct ck_span key, struct ck_span value, void *context);

/*
 * RocksDB allows one process, so this locks the first free numbered copy in `directories`
 * (NULL-terminated), when first used. Where none can be written, state is kept in memory.
 * Thread-safe.
 */
ck_kv *ck_kv_open(const char *const *directories);
void ck_kv_free(ck_kv *kv);

/* NULL if absent. */
GBytes *ck_kv_get(ck_kv *kv, struct ck_span key);
/* In no promised order. `visit` must not call back into `kv`. */
void ck_kv_scan(ck_kv *kv, enum ck_kv_space space, ck_kv_visit_fn *visit, void *context);
/* Grows whenever a failing disk made the contents vanish. */
unsigned ck_kv_losses(ck_kv *kv);

ck_kv_batch *ck_kv_batch_new(void);
void ck_kv_batch_put(ck_kv_batch *batch, struct ck_span key, struct ck_span value);
void ck_kv_batch_delete(ck_kv_batch *batch, struct ck_span key);
void ck_kv_batch_free(ck_kv_batch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_kv_batch, ck_kv_batch_free)
/* Applies the batch whole, and empties it. A crash may lose the latest batches. */
void ck_kv_write(ck_kv *kv, ck_kv_batch *batch);
