#include "core/ops/mount/file.h"

#include "core/data/extents.h"
#include "core/data/stream.h"
#include "core/ops/mount/pieces.h"
#include "core/util/scope.h"

#include <stdatomic.h>

/* Smaller files are stored in one go, when they are saved. */
#define STREAM_AFTER CK_MIB
/* The kernel writes back on many threads, so a sequential writer's pieces arrive shuffled. */
#define SHUFFLE_MAX (8 * CK_MIB)
#define FILE_MEMORY_MAX (32 * CK_MIB)
#define ALL_MEMORY_MAX (96 * CK_MIB)

struct ck_file {
	struct ck_files *files;
	_Atomic uint64_t size;
	atomic_bool dirty, orphan;

	pthread_mutex_t lock;	 /* guards the rest, and changes to `size` and `dirty` */
	ck_stream *stream;	 /* the start of the file, which cannot be read or changed there */
	struct ck_pieces pieces; /* all after that */
	ck_claim *claim;
	int scratch;
	uint64_t low, high; /* enclose the writes since memory was last relieved */
	size_t counted;	    /* our share of files->memory */
	bool queued;	    /* a stored piece may await its commit */
	bool rewritten;
	GError *failure;
};

static uint64_t current_epoch(const ck_file *file)
{
	return ck_log_head(file->files->repo->data.log).epoch;
}

static void put_content(ck_file *file, const struct ck_content *content, uint64_t epoch)
{
	ck_pieces_put(&file->pieces, &(struct ck_piece){.kind = CK_PIECE_STORED,
							.size = content->size,
							.content = *content,
							.epoch = epoch});
}

ck_file *ck_file_new(struct ck_files *files, const struct ck_content *content, uint64_t epoch,
		     bool committed)
{
	ck_file *file = g_new(ck_file, 1);

	*file = (ck_file){
		.files = files,
		.size = content->size,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.scratch = -1,
		.low = UINT64_MAX,
		.queued = !committed && content->size,
	};
	ck_pieces_init(&file->pieces);
	put_content(file, content, epoch);
	return file;
}

static void count_memory(ck_file *file)
{
	file->files->memory += file->pieces.memory - file->counted;
	file->counted = file->pieces.memory;
}

static void drop_everything(ck_file *file)
{
	g_clear_pointer(&file->stream, ck_stream_free);
	g_clear_pointer(&file->claim, ck_claim_unref);
	ck_pieces_cut(&file->pieces, 0, UINT64_MAX);
	ck_close_fd(&file->scratch);
	file->low = UINT64_MAX;
	file->high = 0;
	file->queued = false;
	count_memory(file);
}

void ck_file_free(ck_file *file)
{
	drop_everything(file);
	ck_pieces_clear(&file->pieces);
	g_clear_error(&file->failure);
	g_free(file);
}

uint64_t ck_file_size(const ck_file *file)
{
	return file->size;
}

bool ck_file_is_dirty(const ck_file *file)
{
	return file->dirty;
}

void ck_file_orphan(ck_file *file)
{
	file->orphan = true;
}

/* Ends a call whose steps put their error in file->failure, which makes it last. */
static bool conclude(ck_file *file, GError **error)
{
	if (file->failure) {
		drop_everything(file);
		file->dirty = false;
		return ck_fail_with(error, file->failure);
	}
	count_memory(file);
	return true;
}

static uint64_t streamed(const ck_file *file)
{
	return file->stream ? ck_stream_size(file->stream) : 0;
}

/* The kernel sends a partly filled page again when it has filled it. */
static uint64_t whole_pages(uint64_t size)
{
	return size - size % (uint64_t)getpagesize();
}

static bool await_commit(ck_file *file, GError **error)
{
	if (file->queued) {
		g_autoptr(ck_ticket) ticket = ck_txn_barrier(file->files->repo->txn);

		file->queued = !ck_ticket_wait(ticket, -1, error);
	}
	return !file->queued;
}

static bool read_scratch(ck_file *file, void *bytes, size_t size, uint64_t offset, GError **error)
{
	errno = EIO; /* if it is short */
	return ck_io_read(file->scratch, bytes, size, (off_t)offset) == (ssize_t)size ||
	       ck_fail_errno(error, "cannot read a scratch file");
}

static bool stream_scratch(ck_file *file, uint64_t end, GError **error)
{
	for (uint64_t at; (at = streamed(file)) < end;) {
		size_t room;
		void *buffer = ck_stream_reserve(file->stream, end - at, &room);
		size_t size = MIN(room, end - at);

		if (!read_scratch(file, buffer, size, at, error) ||
		    !ck_stream_advance(file->stream, size, error))
			return false;
	}
	return true;
}

static const uint8_t *bytes_of(const struct ck_piece *piece)
{
	return (const uint8_t *)g_bytes_get_data(piece->bytes, NULL) + piece->skip;
}

static bool stream_piece(ck_file *file, const struct ck_piece *piece, GError **error)
{
	if (piece->kind == CK_PIECE_MEMORY)
		return ck_stream_write(file->stream, bytes_of(piece), piece->size, error);
	if (piece->kind == CK_PIECE_SCRATCH)
		return stream_scratch(file, ck_piece_end(piece), error);

	ck_claim_trust(file->claim, &piece->content, piece->epoch);
	return await_commit(file, error) &&
	       ck_stream_reuse(file->stream, &piece->content, piece->skip, piece->size, error);
}

/* Moves all before `end` into the stream. */
static bool stream_to(ck_file *file, uint64_t end, GError **error)
{
	if (!file->claim)
		file->claim = ck_claim_new(file->files->repo->writer);
	if (!file->stream)
		file->stream = ck_stream_new(file->claim);

	for (uint64_t at; (at = streamed(file)) < end;) {
		const struct ck_piece *next = ck_pieces_from(&file->pieces, at);

		if (!next || next->offset > at) {
			if (!ck_stream_hole(file->stream, MIN(end, next ? next->offset : end) - at,
					    error))
				return false;
			continue;
		}

		struct ck_piece part = ck_piece_clip(next, at, end);
		if (!stream_piece(file, &part, error))
			return false;
		ck_pieces_cut(&file->pieces, at, ck_piece_end(&part));
	}
	return true;
}

/* Makes the file readable and changeable from `offset` on, by ending a stream that passed it. */
static bool go_back_to(ck_file *file, uint64_t offset, GError **error)
{
	if (offset >= streamed(file))
		return true;

	g_autoptr(ck_stream) stream = g_steal_pointer(&file->stream);
	uint64_t epoch = current_epoch(file);
	struct ck_content content;
	if (!ck_stream_finish(stream, &content, error) ||
	    !ck_writer_publish(file->files->repo->writer, error))
		return false;
	put_content(file, &content, epoch);
	return true;
}

static bool spill(ck_file *file)
{
	if (file->scratch < 0)
		file->scratch = ck_cache_open_scratch(file->files->repo->data.cache, NULL);

	const struct ck_piece *piece;
	for (uint64_t at = 0; file->pieces.memory && (piece = ck_pieces_from(&file->pieces, at));) {
		struct ck_piece moved = {CK_PIECE_SCRATCH, piece->offset, .size = piece->size};

		at = ck_piece_end(piece);
		if (piece->kind != CK_PIECE_MEMORY)
			continue;
		if (!ck_io_write(file->scratch, bytes_of(piece), piece->size, (off_t)piece->offset))
			return false;
		ck_pieces_put(&file->pieces, &moved);
	}
	return true;
}

static bool looks_sequential(const ck_file *file)
{
	return !file->orphan && file->high - file->low <= 2 * file->pieces.memory;
}

/* Streams the writes that carry on where the stream stands. */
static bool follow_writer(ck_file *file, GError **error)
{
	if (!file->stream && (file->pieces.memory < STREAM_AFTER || !looks_sequential(file)))
		return true;

	uint64_t end = streamed(file);
	for (const struct ck_piece *next; (next = ck_pieces_from(&file->pieces, end)) &&
					  next->offset == end && next->kind == CK_PIECE_MEMORY;)
		end = ck_piece_end(next);
	return whole_pages(end) <= streamed(file) || stream_to(file, whole_pages(end), error);
}

static bool relieve_memory(ck_file *file, GError **error)
{
	size_t memory = file->pieces.memory;

	if (memory <= (file->files->memory > ALL_MEMORY_MAX ? CK_CHUNK_MAX : FILE_MEMORY_MAX))
		return true;

	/* An append, or a writer that leaves holes: go to meet it. */
	bool sequential = memory > 2 * SHUFFLE_MAX && looks_sequential(file);
	/* The file may have been truncated since its highest write. */
	uint64_t end =
		MIN(sequential ? whole_pages(file->high - SHUFFLE_MAX) : UINT64_MAX, file->size);
	file->low = UINT64_MAX;
	file->high = 0;
	/* With no room for a scratch file, the store is the only place left. */
	return (!sequential && spill(file)) || stream_to(file, end, error);
}

static bool check_size(uint64_t offset, uint64_t size, GError **error)
{
	return (offset <= CK_CONTENT_SIZE_MAX && size <= CK_CONTENT_SIZE_MAX - offset) ||
	       ck_fail(error, EFBIG, "a file holds at most 1 PiB");
}

static bool begin_change(ck_file *file, uint64_t offset, uint64_t least_size)
{
	if (file->failure)
		return false;
	file->dirty = true;
	file->size = MAX(file->size, least_size);
	return go_back_to(file, offset, &file->failure);
}

static bool take_bytes(ck_file *file, uint64_t offset, const uint8_t *bytes, size_t size,
		       GError **error)
{
	uint64_t end = offset + size;

	if (file->stream && offset == streamed(file) && whole_pages(end) > offset) {
		size_t direct = whole_pages(end) - offset;

		ck_pieces_cut(&file->pieces, offset, end);
		if (!ck_stream_write(file->stream, bytes, direct, error))
			return false;
		offset += direct;
		bytes += direct;
		file->low = file->pieces.memory ? file->low : offset;
	}

	g_autoptr(GBytes) copy = g_bytes_new(bytes, end - offset);
	ck_pieces_put(&file->pieces,
		      &(struct ck_piece){CK_PIECE_MEMORY, offset, end - offset, .bytes = copy});
	file->high = MAX(file->high, end);
	file->low = MIN(MAX(MIN(file->low, offset), streamed(file)), file->high);
	return true;
}

bool ck_file_write(ck_file *file, uint64_t offset, const void *bytes, size_t size, GError **error)
{
	CK_LOCK(&file->lock);
	GError **failure = &file->failure;

	if (!*failure && check_size(offset, size, failure) &&
	    begin_change(file, offset, offset + size) &&
	    take_bytes(file, offset, bytes, size, failure) && follow_writer(file, failure))
		relieve_memory(file, failure);
	return conclude(file, error);
}

bool ck_file_truncate(ck_file *file, uint64_t size, GError **error)
{
	if (!check_size(0, size, error))
		return false;

	CK_LOCK(&file->lock);
	if (!size) {
		drop_everything(file);
		file->rewritten = true;
	}
	if (begin_change(file, size, 0)) {
		ck_pieces_cut(&file->pieces, size, UINT64_MAX);
		file->size = size;
	}
	return conclude(file, error);
}

bool ck_file_allocate(ck_file *file, uint64_t offset, uint64_t size, bool zero, bool grow,
		      GError **error)
{
	uint64_t end = offset + size;

	if (grow && !check_size(offset, size, error))
		return false;

	CK_LOCK(&file->lock);
	bool changes = (zero && offset < file->size) || (grow && end > file->size);
	if (changes && begin_change(file, zero ? offset : UINT64_MAX, grow ? end : 0) && zero)
		ck_pieces_cut(&file->pieces, offset, end);
	return conclude(file, error);
}

static void clear_piece(void *piece)
{
	g_bytes_unref(((struct ck_piece *)piece)->bytes);
}

static bool prepare_to_read(ck_file *file, uint64_t offset, GError **error)
{
	if (!file->failure)
		go_back_to(file, offset, &file->failure);
	return conclude(file, error) && await_commit(file, error);
}

/*
 * The pieces of a range, in a form that outlasts the lock. Lowers *end to the file's end, or to
 * where `most_memory` bytes that are not stored have been taken.
 */
static GArray *slice(ck_file *file, uint64_t start, uint64_t *end, size_t most_memory,
		     GError **error)
{
	g_autoptr(GArray) parts = g_array_new(false, false, sizeof(struct ck_piece));

	g_array_set_clear_func(parts, clear_piece);
	CK_LOCK(&file->lock);
	if (!prepare_to_read(file, start, error))
		return NULL;

	*end = MAX(start, MIN(*end, file->size));
	for (const struct ck_piece *piece; start < *end &&
					   (piece = ck_pieces_from(&file->pieces, start)) &&
					   piece->offset < *end;) {
		struct ck_piece part = ck_piece_clip(piece, start, *end);

		if (part.kind != CK_PIECE_STORED) {
			part.size = MIN(part.size, most_memory);
			most_memory -= part.size;
			*end = most_memory ? *end : ck_piece_end(&part);
		}
		if (part.kind == CK_PIECE_SCRATCH) {
			g_autofree void *bytes = g_malloc(part.size);

			if (!read_scratch(file, bytes, part.size, part.offset, error))
				return NULL;
			part.kind = CK_PIECE_MEMORY;
			part.skip = 0;
			part.bytes = g_bytes_new_take(g_steal_pointer(&bytes), part.size);
		} else if (part.bytes) {
			g_bytes_ref(part.bytes);
		}
		g_array_append_val(parts, part);
		start = ck_piece_end(&part);
	}
	return g_steal_pointer(&parts);
}

static void add_zeros(GPtrArray *result, size_t size)
{
	if (size)
		g_ptr_array_add(result, g_bytes_new_take(g_malloc0(size), size));
}

GPtrArray *ck_file_read(ck_file *file, uint64_t offset, size_t size, GError **error)
{
	uint64_t end = offset + size;
	g_autoptr(GArray) parts = slice(file, offset, &end, SIZE_MAX, error);
	if (!parts)
		return NULL;

	g_autoptr(GPtrArray) result = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	for (size_t i = 0; i < parts->len; i++) {
		const struct ck_piece *part = &g_array_index(parts, struct ck_piece, i);

		add_zeros(result, part->offset - offset);
		offset = ck_piece_end(part);
		if (part->kind == CK_PIECE_MEMORY) {
			g_ptr_array_add(result, g_bytes_new_from_bytes(part->bytes, part->skip,
								       part->size));
			continue;
		}

		GPtrArray *stored = ck_extents_read(file->files->repo->reader, &part->content,
						    part->skip, part->size, error);
		if (!stored)
			return NULL;
		g_ptr_array_extend_and_steal(result, stored);
	}
	add_zeros(result, end - offset);
	return g_steal_pointer(&result);
}

bool ck_file_copy(ck_file *file, uint64_t offset, ck_file *source, uint64_t source_offset,
		  uint64_t *size, GError **error)
{
	uint64_t end = source_offset + *size;
	g_autoptr(GArray) parts = slice(source, source_offset, &end, SHUFFLE_MAX, error);

	*size = end - source_offset;
	if (!parts || !check_size(offset, *size, error))
		return false;

	CK_LOCK(&file->lock);
	if (*size && begin_change(file, offset, offset + *size)) {
		ck_pieces_cut(&file->pieces, offset, offset + *size);
		for (size_t i = 0; i < parts->len; i++) {
			struct ck_piece *part = &g_array_index(parts, struct ck_piece, i);

			part->offset += offset - source_offset;
			ck_pieces_put(&file->pieces, part);
		}
		file->low = 0;
		file->high = file->size;
		relieve_memory(file, &file->failure);
	}
	return conclude(file, error);
}

struct search {
	bool for_data;
	uint64_t found; /* in the content */
};

static bool pass_unwanted(const struct ck_extent *extent, void *context, GError **error)
{
	struct search *search = context;

	if (ck_id_is_zero(&extent->id) != search->for_data)
		return false;
	search->found = extent->offset + extent->size;
	return true;
}

/* Moves *offset, which is inside the piece, to what is sought or else to the piece's end. */
static bool seek_within(ck_file *file, const struct ck_piece *piece, uint64_t *offset, bool to_data,
			GError **error)
{
	struct ck_piece rest = ck_piece_clip(piece, *offset, UINT64_MAX);
	struct search search = {to_data, rest.skip};
	g_autoptr(GError) failure = NULL;

	if (rest.kind == CK_PIECE_STORED)
		ck_extents_walk(file->files->repo->reader, &rest.content, rest.skip, rest.size,
				pass_unwanted, &search, &failure);
	else if (!to_data)
		search.found += rest.size;
	*offset += MIN(search.found - rest.skip, rest.size);
	return !failure || ck_fail_with(error, failure);
}

bool ck_file_seek(ck_file *file, uint64_t *offset, bool to_data, GError **error)
{
	CK_LOCK(&file->lock);
	if (*offset >= file->size)
		return ck_fail(error, ENXIO, "past the end of the file");
	if (!prepare_to_read(file, *offset, error))
		return false;

	for (const struct ck_piece *piece; (piece = ck_pieces_from(&file->pieces, *offset));) {
		if (piece->offset > *offset && !to_data)
			return true;
		*offset = MAX(*offset, piece->offset);
		if (!seek_within(file, piece, offset, to_data, error))
			return false;
		if (*offset < ck_piece_end(piece))
			return true;
	}
	return !to_data || ck_fail(error, ENXIO, "only a hole follows");
}

static void save_changes(ck_file *file, ck_queue_fn *queue, void *context, GError **error)
{
	struct ck_file_version version = {.rewritten = file->rewritten};
	uint64_t epoch = current_epoch(file);

	if (!stream_to(file, file->size, error) ||
	    !ck_stream_finish(file->stream, &version.content, error))
		return;
	version.claim = file->claim;
	if (!queue(&version, context, error))
		return;

	drop_everything(file);
	put_content(file, &version.content, epoch);
	file->queued = version.content.size;
	file->dirty = file->rewritten = false;
}

bool ck_file_save(ck_file *file, ck_queue_fn *queue, void *context, GError **error)
{
	CK_LOCK(&file->lock);
	if (file->dirty)
		save_changes(file, queue, context, &file->failure);
	return conclude(file, error);
}

void ck_file_fail(ck_file *file, const GError *failure)
{
	CK_LOCK(&file->lock);
	if (!file->failure)
		file->failure = g_error_copy(failure);
	conclude(file, NULL);
}
