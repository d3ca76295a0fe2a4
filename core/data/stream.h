/*
 * The write pipeline, for one file: bytes go in at the end, and are cut, hashed, compressed and
 * uploaded on every core meanwhile. Calls wait when uploads lag, so memory is bounded. One thread
 * at a time uses a stream; many streams may share a claim. After an error, only free it.
 */
#pragma once
#include "core/data/claim.h"

typedef struct ck_stream ck_stream;

ck_stream *ck_stream_new(ck_claim *claim);
void ck_stream_free(ck_stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_stream, ck_stream_free)

uint64_t ck_stream_size(const ck_stream *stream);
bool ck_stream_write(ck_stream *stream, const void *bytes, size_t size, GError **error);
/*
 * Room in the pipeline's own buffer, to save a copy: fill some of the *room bytes, then advance.
 * `expected` is how much more the caller has, or SIZE_MAX; it keeps small files' buffers small.
 */
void *ck_stream_reserve(ck_stream *stream, size_t expected, size_t *room);
bool ck_stream_advance(ck_stream *stream, size_t size, GError **error);
bool ck_stream_hole(ck_stream *stream, uint64_t size, GError **error);
/*
 * Appends a range of committed content, which the claim must trust. Only the chunks at its two
 * edges are read and stored again.
 */
bool ck_stream_reuse(ck_stream *stream, const struct ck_content *content, uint64_t offset,
		     uint64_t size, GError **error);
/*
 * A file under a few MiB is processed wholly in this call, so run many at once. The content can
 * be read only after a commit that carries the claim, or after ck_writer_publish().
 */
bool ck_stream_finish(ck_stream *stream, struct ck_content *content, GError **error);
