/* What the read and write pipelines of one open repository stand on. */
#pragma once
#include "core/cache/cache.h"
#include "core/format/chunker.h"
#include "core/index/index.h"
#include "core/log/log.h"

struct ck_data {
	struct ck_identity identity;
	struct ck_chunker chunker;
	ck_store *store;
	ck_cache *cache;
	ck_log *log;
	ck_index *index;
	ck_pool *requests; /* for tasks that make one request of the store and wait for nothing else
			    */
	unsigned cores;	   /* 0 runs everything in the calling thread */
};
