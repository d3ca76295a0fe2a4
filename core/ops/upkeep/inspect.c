#include "core/ops/upkeep/inspect.h"

#include "core/data/fetch.h"
#include "core/util/random.h"
#include "core/util/scope.h"

#define PIECE_SIZE (4 * CK_MIB)
#define PACKS_AHEAD 64

struct inspection {
	ck_repo *repo;
	struct ck_progress *progress;
	GHashTable *sizes; /* of the objects that the store lists, by name */
	ck_blocks *blocks; /* not the reader's, which may be older than the damage */
	_Atomic uint64_t bytes_read;
	pthread_mutex_t lock;
	GHashTable *flaws;
};

struct task {
	struct inspection *inspection;
	struct ck_pack pack;
	bool reads_data;
};

static void free_flaw(void *pointer)
{
	struct ck_flaw *flaw = pointer;

	g_free(flaw->problem);
	g_hash_table_unref(flaw->offsets);
	g_free(flaw);
}

GHashTable *ck_flaws_new(void)
{
	return g_hash_table_new_full(ck_id_hash, ck_pack_id_equal, free_flaw, NULL);
}

const char *ck_flaws_of_copy(GHashTable *flaws, const struct ck_chunk *copy)
{
	const struct ck_flaw *flaw = g_hash_table_lookup(flaws, &copy->pack);

	if (flaw && (flaw->is_gone ||
		     g_hash_table_contains(flaw->offsets, GUINT_TO_POINTER(copy->offset + 1))))
		return flaw->problem;
	return NULL;
}

/* Without `copy`, it is about all of the pack: other hosts cannot find any chunk in it. */
static void note_flaw(const struct task *task, const struct ck_chunk *copy, const char *problem)
{
	struct inspection *inspection = task->inspection;

	CK_LOCK(&inspection->lock);
	struct ck_flaw *flaw = g_hash_table_lookup(inspection->flaws, &task->pack.id);
	if (!flaw) {
		flaw = g_new(struct ck_flaw, 1);
		*flaw = (struct ck_flaw){task->pack, g_strdup(problem), false,
					 g_hash_table_new(NULL, NULL)};
		g_hash_table_add(inspection->flaws, flaw);
	}
	if (copy)
		g_hash_table_add(flaw->offsets, GUINT_TO_POINTER(copy->offset + 1));
	else
		flaw->is_gone = true;
}

static bool check_piece(const struct task *task, ck_resolver *resolver, GArray *wants,
			GError **error)
{
	struct inspection *inspection = task->inspection;
	const struct ck_data *data = &inspection->repo->data;

	if (!ck_fetch(data, resolver, wants,
		      &(struct ck_fetch_options){.blocks = inspection->blocks}, error))
		return false;
	for (size_t i = 0; i < wants->len; i++) {
		const struct ck_want *want = &g_array_index(wants, struct ck_want, i);
		struct ck_span plain = ck_span_of(want->plain);

		if (want->error) {
			note_flaw(task, &want->chunk, want->error->message);
		} else if (!ck_id_equal(&want->chunk.id, ck_keys_identify(data->identity.keys,
									  plain.bytes, plain.size)
								 .bytes)) {
			g_autofree char *problem =
				g_strdup_printf("%s has a chunk that does not match its id",
						ck_pack_name(&task->pack.id).text);

			note_flaw(task, &want->chunk, problem);
		}
		inspection->bytes_read += want->chunk.stored_size;
	}
	g_array_set_size(wants, 0);
	return ck_progress_check(inspection->progress, error);
}

/* A dead delta outlives its bases until its own pack is compacted. */
static bool has_its_bases(ck_resolver *resolver, const struct ck_chunk *copy)
{
	for (size_t i = 0; i < copy->base_count; i++) {
		const struct ck_chunk *base = ck_resolver_find(resolver, &copy->bases[i]);

		if (!base || base->depth >= copy->depth)
			return false;
	}
	return true;
}

static bool check_chunks(const struct task *task, const GArray *chunks, GError **error)
{
	const struct ck_data *data = &task->inspection->repo->data;
	g_autoptr(ck_resolver) resolver = ck_resolver_new(data->index, data->log, CK_LIVE_PACKS);
	g_autoptr(GArray) wants = ck_wants_new();

	for (size_t i = 0; i < chunks->len; ck_resolver_shed(resolver)) {
		for (size_t size = 0; i < chunks->len && size < PIECE_SIZE; i++) {
			const struct ck_chunk *copy = &g_array_index(chunks, struct ck_chunk, i);

			size += copy->place.size;
			if (has_its_bases(resolver, copy))
				ck_wants_add(wants, copy);
		}
		if (!check_piece(task, resolver, wants, error))
			return false;
	}
	return true;
}

static bool check_object(const struct task *task, GError **error)
{
	const struct ck_pack *pack = &task->pack;
	struct ck_pack_name name = ck_pack_name(&pack->id);

	if (pack->commit) {
		g_autoptr(GBytes) image =
			ck_log_read_inline_pack(task->inspection->repo->data.log, pack, error);

		return image;
	}

	const uint64_t *size = g_hash_table_lookup(task->inspection->sizes, name.text);
	if (!size)
		return ck_fail(error, ENOENT, "%s is missing", name.text);
	return *size == pack->size ||
	       ck_fail(error, EBADMSG, "%s has %" G_GUINT64_FORMAT " bytes, not %u", name.text,
		       *size, pack->size);
}

static bool check_pack(void *pointer, GError **error)
{
	g_autofree struct task *task = pointer;
	struct inspection *inspection = task->inspection;
	g_autoptr(GError) failure = NULL;
	g_autoptr(GArray) chunks = NULL;

	if (!ck_progress_check(inspection->progress, error))
		return false;
	if (check_object(task, &failure))
		chunks = ck_index_read_trailer(inspection->repo->data.index, &task->pack, &failure);
	if (failure && !ck_error_is(failure, ENOENT) && !ck_error_is(failure, EBADMSG))
		return ck_fail_with(error, failure);
	if (failure)
		note_flaw(task, NULL, failure->message);
	if (chunks && task->reads_data && !check_chunks(task, chunks, error))
		return false;
	ck_progress_add(inspection->progress, 0, task->pack.size);
	return true;
}

bool ck_inspect_packs(ck_repo *repo, const GArray *packs, const struct ck_verify_options *options,
		      GHashTable *flaws, struct ck_verify_report *report, GError **error)
{
	g_autoptr(GPtrArray) objects = ck_store_list(repo->data.store, CK_PACKS, error);
	if (!objects)
		return false;

	g_autoptr(GHashTable) sizes = g_hash_table_new(g_str_hash, g_str_equal);
	for (size_t i = 0; i < objects->len; i++) {
		struct ck_object *object = objects->pdata[i];

		g_hash_table_insert(sizes, object->name, &object->size);
	}
	for (size_t i = 0; i < packs->len; i++)
		ck_progress_expect(options->progress, 0,
				   g_array_index(packs, struct ck_pack, i).size);

	struct inspection inspection = {
		repo, options->progress,	 sizes, ck_blocks_new(repo->data.log),
		0,    PTHREAD_MUTEX_INITIALIZER, flaws};
	g_autoptr(ck_group) group = ck_group_new(ck_reader_pool(repo->reader), PACKS_AHEAD);
	/* Every so many packs from a random start: an even sample that differs from run to run. */
	double credit = (double)(ck_random_u64() % 1000) / 1000;
	for (size_t i = 0; i < packs->len && ck_group_check(group, NULL); i++) {
		struct task task = {&inspection, g_array_index(packs, struct ck_pack, i), true};

		if (task.pack.kind != CK_KIND_TREE) {
			credit += options->read_share;
			task.reads_data = credit >= 1;
			credit -= task.reads_data;
		}
		ck_group_run(group, check_pack, g_memdup2(&task, sizeof(task)));
	}
	bool inspected = ck_group_wait(group, error);
	ck_blocks_free(inspection.blocks);
	report->packs = packs->len;
	report->bytes_read += inspection.bytes_read;
	return inspected;
}
