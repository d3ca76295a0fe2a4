/* Where ck_kv keeps its pairs: RocksDB, or memory when no disk will have it. */
#pragma once
#include "core/index/kv.h"

struct ck_kv_engine {
	const struct ck_kv_engine_ops *ops;
};

/* All are thread-safe. After any error the engine's contents are not to be trusted. */
struct ck_kv_engine_ops {
	bool (*get)(struct ck_kv_engine *engine, struct ck_span key, GBytes **value,
		    GError **error);
	bool (*scan)(struct ck_kv_engine *engine, uint8_t space, ck_kv_visit_fn *visit,
		     void *context, GError **error);
	bool (*write)(struct ck_kv_engine *engine, const ck_kv_batch *batch, GError **error);
	void (*close)(struct ck_kv_engine *engine, bool discard);
};

/* Steps through a batch from a zeroed cursor. A deletion has a value with no bytes. */
bool ck_kv_batch_next(const ck_kv_batch *batch, struct ck_wire *cursor, struct ck_span *key,
		      struct ck_span *value);

struct ck_kv_engine *ck_kv_memory_new(void);
struct ck_kv_engine *ck_kv_rocksdb_open(const char *directory, GError **error);
/* Takes `behind`. */
struct ck_kv_engine *ck_kv_buffer_new(struct ck_kv_engine *behind);
