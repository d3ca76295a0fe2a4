/*
 * Reads whole files in bulk, for restore, cat, warm and copy. The chunks of consecutive files are
 * gathered into batches, which many threads fetch, decode and deliver at once, in bounded memory.
 */
#pragma once
#include "core/data/reader.h"

#include <sys/uio.h>

typedef struct ck_flow ck_flow;

struct ck_flow_sink {
	/* A run of one file's bytes. Holes are not delivered. NULL only fills the cache. */
	bool (*write)(void *file, uint64_t offset, const struct iovec *pieces, size_t count,
		      GError **error);
	/* Called once for each file added, after its last write; `whole` unless the flow failed. */
	bool (*close)(void *file, bool whole, GError **error);
	/* If set, extents for which it returns false are not read. Runs in the adding thread. */
	bool (*wants)(void *file, const struct ck_extent *extent);
	/* Deliver one call at a time, in order; otherwise from many threads, even for one file. */
	bool ordered;
};

ck_flow *ck_flow_new(ck_reader *reader, const struct ck_flow_sink *sink);
/* Waits while the flow is full. From one thread. Errors in reading start with `name`. */
bool ck_flow_add(ck_flow *flow, const char *name, const struct ck_content *content, void *file,
		 GError **error);
/* Waits until every file is closed. */
bool ck_flow_finish(ck_flow *flow, GError **error);
/* Abandons what is not yet delivered, and closes those files. */
void ck_flow_free(ck_flow *flow);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_flow, ck_flow_free)
