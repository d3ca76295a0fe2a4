#include "core/data/stream.h"

#include "core/data/delta.h"
#include "core/data/encode.h"
#include "core/data/extents.h"
#include "core/data/lister.h"
#include "core/data/private.h"

#define SEGMENT_SIZE (2 * CK_MIB)
#define SEGMENT_CHUNKS_MAX (SEGMENT_SIZE / CK_CHUNK_MIN + 1)
#define FIRST_ROOM (32 * CK_KIB)

struct ck_stream {
	ck_claim *claim;
	uint64_t size;
	uint8_t *buffer;
	size_t filled, room;
	uint32_t last_cut; /* the key of the one that the buffer starts at, or 0 */
	uint64_t launched;
	struct ck_backoff deltas;
	ck_lister *lister; /* used by the segment whose turn it is, or when none is under way */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t moved;
	uint64_t turn; /* the segment that may be packed */
	uint64_t finished;
	GError *failure;
};

/* A buffer's worth of chunks, which one thread takes through the pipeline. */
struct segment {
	ck_stream *stream;
	uint64_t number;
	uint8_t *buffer;
	uint32_t cut_before;
	size_t count;
	struct ck_span chunks[SEGMENT_CHUNKS_MAX];
};

ck_stream *ck_stream_new(ck_claim *claim)
{
	ck_stream *stream = g_new(ck_stream, 1);

	*stream = (ck_stream){
		.claim = ck_claim_ref(claim),
		.lister = ck_lister_new(claim),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.moved = PTHREAD_COND_INITIALIZER,
	};
	return stream;
}

static bool check(ck_stream *stream, GError **error)
{
	CK_LOCK(&stream->lock);
	return !stream->failure || ck_fail_with(error, stream->failure);
}

static void await_count(ck_stream *stream, const uint64_t *counter, uint64_t count)
{
	CK_LOCK(&stream->lock);
	while (*counter != count)
		pthread_cond_wait(&stream->moved, &stream->lock);
}

/* Takes `error`, which may be NULL. */
static void count_up(ck_stream *stream, uint64_t *counter, GError *error)
{
	CK_LOCK(&stream->lock);
	if (!stream->failure)
		stream->failure = error;
	else
		g_clear_error(&error);
	++*counter;
	pthread_cond_broadcast(&stream->moved);
}

void ck_stream_free(ck_stream *stream)
{
	if (!stream)
		return;
	await_count(stream, &stream->finished, stream->launched);
	ck_lister_free(stream->lister);
	ck_claim_unref(stream->claim);
	g_clear_error(&stream->failure);
	g_free(stream->buffer);
	g_free(stream);
}

uint64_t ck_stream_size(const ck_stream *stream)
{
	return stream->size;
}

static bool pack_and_list(const struct segment *segment, ck_encoding *encoding, GError **error)
{
	if (!check(segment->stream, error) || !ck_encoding_send(encoding, error))
		return false;
	for (size_t i = 0; i < segment->count; i++) {
		struct ck_content part = {*ck_encoding_id(encoding, i), segment->chunks[i].size, 0};

		if (!ck_lister_add(segment->stream->lister, &part, error))
			return false;
	}
	return true;
}

/* Segments start in order, so the one whose turn it is always has a thread. */
static bool run_segment(void *task, GError **unused)
{
	g_autofree struct segment *segment = task;
	g_autofree uint8_t *buffer = segment->buffer;
	ck_stream *stream = segment->stream;
	GError *error = NULL;
	struct ck_run run = {CK_KIND_DATA, segment->chunks, segment->count, segment->cut_before,
			     &stream->deltas};
	g_autoptr(ck_encoding) encoding = ck_encode(stream->claim, &run, &error);

	await_count(stream, &stream->turn, segment->number);
	bool sent = encoding && pack_and_list(segment, encoding, &error);
	count_up(stream, &stream->turn, error);
	if (sent)
		ck_encoding_keep(encoding);
	count_up(stream, &stream->finished, NULL);
	return true;
}

/* Takes the buffer. Unless it is the `last`, what follows its last cut starts the next one. */
static struct segment *cut(ck_stream *stream, bool last)
{
	const struct ck_chunker *chunker = &stream->claim->writer->data->chunker;
	struct segment *segment = g_new(struct segment, 1);
	struct ck_span rest = {stream->buffer, stream->filled};

	segment->stream = stream;
	segment->number = stream->launched++;
	segment->buffer = g_steal_pointer(&stream->buffer);
	segment->cut_before = stream->last_cut;
	segment->count = 0;
	while (rest.size) {
		size_t size = ck_chunker_cut(chunker, rest.bytes, rest.size);

		if (!size && !last)
			break;
		size = size ? size : rest.size;
		segment->chunks[segment->count++] = (struct ck_span){rest.bytes, size};
		rest = (struct ck_span){rest.bytes + size, rest.size - size};
	}

	stream->last_cut = last ? 0 : ck_cut_after(segment->chunks[segment->count - 1]);
	stream->filled = rest.size;
	stream->room = last ? 0 : SEGMENT_SIZE;
	if (!last)
		stream->buffer = memcpy(g_malloc(SEGMENT_SIZE), rest.bytes, rest.size);
	return segment;
}

/* Ends the present chunk, and waits until the lister has every one. */
static bool drain(ck_stream *stream, GError **error)
{
	if (stream->filled)
		run_segment(cut(stream, true), NULL);
	await_count(stream, &stream->finished, stream->launched);
	return check(stream, error);
}

void *ck_stream_reserve(ck_stream *stream, size_t expected, size_t *room)
{
	size_t wanted = stream->filled + CLAMP(expected, 1, SEGMENT_SIZE - stream->filled);

	if (wanted > stream->room) {
		stream->room =
			CLAMP(stream->filled ? 4 * wanted : wanted, FIRST_ROOM, SEGMENT_SIZE);
		stream->buffer = g_realloc(stream->buffer, stream->room);
	}
	*room = stream->room - stream->filled;
	return stream->buffer + stream->filled;
}

static bool grow(ck_stream *stream, uint64_t size, GError **error)
{
	if (size > CK_CONTENT_SIZE_MAX - stream->size)
		return ck_fail(error, EFBIG, "a file takes at most 1 PiB");
	stream->size += size;
	return true;
}

bool ck_stream_advance(ck_stream *stream, size_t size, GError **error)
{
	if (!grow(stream, size, error))
		return false;
	stream->filled += size;
	if (stream->filled < SEGMENT_SIZE)
		return true;
	ck_group_run(stream->claim->writer->segments, run_segment, cut(stream, false));
	return check(stream, error);
}

bool ck_stream_write(ck_stream *stream, const void *bytes, size_t size, GError **error)
{
	for (size_t done = 0, room; done < size; done += room) {
		void *at = ck_stream_reserve(stream, size - done, &room);

		room = MIN(room, size - done);
		memcpy(at, (const uint8_t *)bytes + done, room);
		if (!ck_stream_advance(stream, room, error))
			return false;
	}
	return true;
}

static bool add_part(ck_stream *stream, const struct ck_content *part, GError **error)
{
	return grow(stream, part->size, error) && drain(stream, error) &&
	       ck_lister_add(stream->lister, part, error);
}

bool ck_stream_hole(ck_stream *stream, uint64_t size, GError **error)
{
	return !size || add_part(stream, &(struct ck_content){.size = size}, error);
}

static bool copy_bytes(ck_stream *stream, const struct ck_content *chunk, uint64_t offset,
		       uint64_t size, GError **error)
{
	g_autoptr(GPtrArray) pieces =
		ck_extents_read(stream->claim->writer->reader, chunk, offset, size, error);

	return pieces &&
	       ck_stream_write(stream, g_bytes_get_data(pieces->pdata[0], NULL), size, error);
}

/* A file's last chunk ended only because the file did, so it is cut again with what follows. */
static bool reuse_part(ck_stream *stream, const struct ck_content *part, uint64_t offset,
		       uint64_t size, bool is_last, GError **error)
{
	if (ck_id_is_zero(&part->id))
		return ck_stream_hole(stream, size, error);
	if (size == part->size && !is_last)
		return add_part(stream, part, error);
	if (!part->height)
		return copy_bytes(stream, part, offset, size, error);

	g_autoptr(GArray) parts = ck_reader_get_list(stream->claim->writer->reader, part, error);
	for (size_t i = 0; parts && size; i++) {
		const struct ck_content *child = &g_array_index(parts, struct ck_content, i);
		uint64_t skipped = MIN(offset, child->size),
			 used = MIN(size, child->size - skipped);

		if (used && !reuse_part(stream, child, skipped, used,
					is_last && i + 1 == parts->len, error))
			return false;
		offset -= skipped;
		size -= used;
	}
	return parts;
}

bool ck_stream_reuse(ck_stream *stream, const struct ck_content *content, uint64_t offset,
		     uint64_t size, GError **error)
{
	g_assert(offset <= content->size && size <= content->size - offset);
	return !size || reuse_part(stream, content, offset, size, true, error);
}

bool ck_stream_finish(ck_stream *stream, struct ck_content *content, GError **error)
{
	return drain(stream, error) && ck_lister_finish(stream->lister, content, error);
}
