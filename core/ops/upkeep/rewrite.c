#include "core/ops/upkeep/rewrite.h"

#include "core/data/fetch.h"

#define PIECE_SIZE (4 * CK_MIB)
#define PIECE_CHUNKS 1024

struct ck_rewrite {
	ck_repo *repo;
	enum ck_rewrite_mode mode;
	struct ck_progress *progress;
	ck_outbox *outbox;
	ck_blocks *blocks;
	ck_pool *pool; /* its own, so that the threads have this one's priority */
	ck_group *pieces;
	struct piece *open[CK_KINDS];
	_Atomic uint64_t bytes_read, healed;
};

struct piece {
	ck_rewrite *rewrite;
	enum ck_kind kind;
	GArray *wants;
	size_t size;
};

ck_rewrite *ck_rewrite_new(ck_repo *repo, enum ck_rewrite_mode mode, unsigned tasks,
			   struct ck_progress *progress)
{
	ck_rewrite *rewrite = g_new(ck_rewrite, 1);

	tasks = tasks ? tasks : repo->data.cores + 2;
	*rewrite = (ck_rewrite){
		.repo = repo,
		.mode = mode,
		.progress = progress,
		.outbox = ck_outbox_new(&repo->data, MIN(tasks, repo->writer_options.uploads), NULL,
					NULL),
		.blocks = ck_blocks_new(repo->data.log),
		.pool = ck_pool_new(repo->data.cores ? tasks : 0),
	};
	rewrite->pieces = ck_group_new(rewrite->pool, tasks);
	return rewrite;
}

static void free_piece(struct piece *piece)
{
	if (piece)
		g_array_unref(piece->wants);
	g_free(piece);
}

void ck_rewrite_free(ck_rewrite *rewrite)
{
	if (!rewrite)
		return;
	ck_group_free(rewrite->pieces);
	ck_pool_free(rewrite->pool);
	for (size_t kind = 0; kind < CK_KINDS; kind++)
		free_piece(rewrite->open[kind]);
	ck_outbox_free(rewrite->outbox);
	ck_blocks_free(rewrite->blocks);
	g_free(rewrite);
}

/* Returns how many it found. The id is checked too, as these bytes become the stored copy. */
static size_t take_from_cache(const struct ck_data *data, GArray *wants)
{
	size_t found = 0;

	for (size_t i = 0; i < wants->len; i++) {
		struct ck_want *want = &g_array_index(wants, struct ck_want, i);
		if (want->plain)
			continue;

		size_t size = want->chunk.place.size;
		struct ck_cache_item item = {want->chunk.place, g_malloc(size), false};
		g_autoptr(GBytes) plain = g_bytes_new_take(item.bytes, size);
		ck_cache_read(data->cache, &item, 1);
		if (!item.found ||
		    !ck_id_equal(&want->chunk.id,
				 ck_keys_identify(data->identity.keys, item.bytes, size).bytes))
			continue;
		want->plain = g_steal_pointer(&plain);
		g_clear_error(&want->error);
		found++;
	}
	return found;
}

static bool read_piece(const struct piece *piece, GError **error)
{
	ck_rewrite *rewrite = piece->rewrite;
	const struct ck_data *data = &rewrite->repo->data;
	bool heals = rewrite->mode == CK_REWRITE_HEAL;
	bool stores_whole = heals || rewrite->mode == CK_REWRITE_FLATTEN;
	g_autoptr(ck_resolver) resolver = ck_resolver_new(
		data->index, data->log, heals ? CK_RETIRED_PACKS_TOO : CK_LIVE_PACKS);
	struct ck_fetch_options options = {
		.blocks = rewrite->blocks,
		.cached_bases = true,
		.keep_payloads = !stores_whole,
	};

	if (stores_whole)
		take_from_cache(data, piece->wants);
	if (!ck_fetch(data, resolver, piece->wants, &options, error))
		return false;
	if (rewrite->mode == CK_REWRITE_COPY || rewrite->mode == CK_REWRITE_FLATTEN)
		return ck_wants_check(piece->wants, error);
	if (!heals)
		rewrite->healed += take_from_cache(data, piece->wants);
	for (size_t i = 0; heals && i < piece->wants->len; i++)
		rewrite->healed += g_array_index(piece->wants, struct ck_want, i).plain != NULL;
	return true;
}

static void write_piece(const struct piece *piece)
{
	ck_rewrite *rewrite = piece->rewrite;
	g_autofree struct ck_outgoing *items = g_new(struct ck_outgoing, piece->wants->len);
	g_autofree uint8_t *scratch = g_malloc(piece->size);
	size_t count = 0, used = 0;

	for (size_t i = 0; i < piece->wants->len; i++) {
		const struct ck_want *want = &g_array_index(piece->wants, struct ck_want, i);

		if (want->payload)
			items[count++] =
				(struct ck_outgoing){want->chunk, ck_span_of(want->payload), false};
		else if (want->plain)
			items[count++] = ck_outgoing_whole(&want->chunk, ck_span_of(want->plain),
							   scratch + used);
		used += want->chunk.place.size;
		rewrite->bytes_read += want->chunk.stored_size;
	}
	ck_outbox_put(rewrite->outbox, piece->kind, items, count);
	ck_progress_add(rewrite->progress, 0, piece->size);
}

static bool run_piece(void *task, GError **error)
{
	struct piece *piece = task;
	bool was_read = ck_group_check(piece->rewrite->pieces, error) &&
			ck_progress_check(piece->rewrite->progress, error) &&
			read_piece(piece, error);

	if (was_read)
		write_piece(piece);
	free_piece(piece);
	return was_read;
}

static void launch(ck_rewrite *rewrite, enum ck_kind kind)
{
	if (rewrite->open[kind])
		ck_group_run(rewrite->pieces, run_piece, g_steal_pointer(&rewrite->open[kind]));
}

void ck_rewrite_add(ck_rewrite *rewrite, enum ck_kind kind, const struct ck_chunk *copy)
{
	if (!rewrite->open[kind])
		rewrite->open[kind] = g_memdup2(&(struct piece){rewrite, kind, ck_wants_new(), 0},
						sizeof(struct piece));

	struct piece *piece = rewrite->open[kind];
	ck_wants_add(piece->wants, copy);
	piece->size += copy->place.size;
	if (piece->size >= PIECE_SIZE || piece->wants->len == PIECE_CHUNKS)
		launch(rewrite, kind);
}

bool ck_rewrite_finish(ck_rewrite *rewrite, GError **error)
{
	for (enum ck_kind kind = 0; kind < CK_KINDS; kind++)
		launch(rewrite, kind);
	return ck_group_wait(rewrite->pieces, error) &&
	       ck_outbox_flush(rewrite->outbox, false, error);
}

bool ck_rewrite_load(ck_rewrite *rewrite, struct ck_commit *commit, GError **error)
{
	return ck_outbox_load_all(rewrite->outbox, commit, error);
}

struct ck_rewrite_counters ck_rewrite_counters(const ck_rewrite *rewrite)
{
	return (struct ck_rewrite_counters){rewrite->bytes_read, rewrite->healed};
}
