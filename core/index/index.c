#include "core/index/index.h"

#include "core/index/table.h"
#include "core/util/scope.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#define TRAILERS_AT_ONCE 128

struct ck_index {
	ck_kv *kv;
	ck_log *log;
	struct ck_identity identity;
	ck_pool *requests;
	char *trailers; /* a directory, or NULL */

	pthread_mutex_t sync_lock;	   /* held throughout a sync, requests and all */
	_Atomic uint64_t synced[CK_KINDS]; /* the log's pack_version, or 0 */

	pthread_mutex_t lock; /* guards the rest, and changes to the table */
	GHashTable *packs;    /* ids in the table, to true if this process wrote the pack */
	atomic_uint losses;   /* of the database, when `packs` was read from it */
};

struct trailer_fetch {
	ck_index *index;
	struct ck_pack pack;
	GArray *chunks;
};

ck_index *ck_index_new(ck_kv *kv, ck_log *log, const struct ck_identity *identity,
		       ck_pool *requests, const char *const *directories)
{
	ck_index *index = g_new(ck_index, 1);

	*index = (ck_index){
		.kv = kv,
		.log = log,
		.identity = *identity,
		.requests = requests,
		.trailers = *directories ? g_build_filename(*directories, "trailers", NULL) : NULL,
		.sync_lock = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (index->trailers)
		mkdir(index->trailers, 0700);
	return index;
}

void ck_index_free(ck_index *index)
{
	if (!index)
		return;
	g_clear_pointer(&index->packs, g_hash_table_unref);
	g_free(index->trailers);
	g_free(index);
}

static char *local_trailer_path(ck_index *index, const struct ck_pack_id *id)
{
	if (!index->trailers)
		return NULL;
	return g_build_filename(index->trailers, ck_hex(id, sizeof(*id)).text, NULL);
}

/* Written in place: all writers have the same bytes, and a torn file fails its checksum. */
static void keep_trailer(ck_index *index, const struct ck_pack_id *id, struct ck_span trailer)
{
	g_autofree char *path = local_trailer_path(index, id);
	CK_AUTO_FD int fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;

	if (fd >= 0)
		ck_io_write(fd, trailer.bytes, trailer.size, 0);
}

static GArray *read_local_trailer(ck_index *index, const struct ck_pack *pack)
{
	g_autofree char *path = local_trailer_path(index, &pack->id);
	g_autofree char *bytes = NULL;
	size_t size;

	if (!path || !g_file_get_contents(path, &bytes, &size, NULL))
		return NULL;
	return ck_trailer_open(&index->identity, pack, (struct ck_span){(uint8_t *)bytes, size},
			       NULL);
}

GArray *ck_index_read_trailer(ck_index *index, const struct ck_pack *pack, GError **error)
{
	for (unsigned attempt = 1;; attempt++) {
		g_autoptr(GBytes) trailer =
			ck_log_read_pack(index->log, pack, pack->trailer_offset,
					 pack->size - pack->trailer_offset, error);
		if (!trailer)
			return NULL;

		GArray *chunks = ck_trailer_open(&index->identity, pack, ck_span_of(trailer),
						 attempt == CK_READ_ATTEMPTS ? error : NULL);
		if (chunks)
			keep_trailer(index, &pack->id, ck_span_of(trailer));
		if (chunks || attempt == CK_READ_ATTEMPTS)
			return chunks;
	}
}

static void start_over(ck_index *index)
{
	g_clear_pointer(&index->packs, g_hash_table_unref);
	for (size_t kind = 0; kind < CK_KINDS; kind++)
		index->synced[kind] = 0;
}

/* The caller holds the lock. */
static GHashTable *indexed_packs(ck_index *index)
{
	if (index->packs && index->losses == ck_kv_losses(index->kv))
		return index->packs;

	start_over(index);
	index->losses = ck_kv_losses(index->kv);
	index->packs = g_hash_table_new_full(ck_id_hash, ck_pack_id_equal, g_free, NULL);
	g_autoptr(GArray) ids = ck_table_list_packs(index->kv);
	for (size_t i = 0; i < ids->len; i++)
		g_hash_table_insert(index->packs,
				    g_memdup2(&g_array_index(ids, struct ck_pack_id, i),
					      sizeof(struct ck_pack_id)),
				    NULL);
	return index->packs;
}

static void add_pack(ck_index *index, const struct ck_pack *pack, const GArray *chunks, bool own)
{
	CK_LOCK(&index->lock);
	if (g_hash_table_insert(indexed_packs(index), g_memdup2(&pack->id, sizeof(pack->id)),
				GINT_TO_POINTER(own)))
		ck_table_add_pack(index->kv, pack, chunks);
}

void ck_index_add(ck_index *index, const struct ck_pack *pack, const GArray *chunks,
		  struct ck_span trailer)
{
	keep_trailer(index, &pack->id, trailer);
	add_pack(index, pack, chunks, true);
}

/* Leaves in `packs` those of `kind` or below that the table lacks. */
static void select_missing(ck_index *index, GArray *packs, enum ck_kind kind)
{
	CK_LOCK(&index->lock);
	GHashTable *indexed = indexed_packs(index);
	size_t kept = 0;

	for (size_t i = 0; i < packs->len; i++) {
		struct ck_pack pack = g_array_index(packs, struct ck_pack, i);

		if (pack.kind <= kind && !g_hash_table_contains(indexed, &pack.id))
			g_array_index(packs, struct ck_pack, kept++) = pack;
	}
	g_array_set_size(packs, kept);
}

/*
 * A pack of this process that the log lacks may not be published yet. Dropping one by mistake
 * costs a second reading of its trailer, so it is spared one time only.
 */
static gboolean drop_if_gone(void *id, void *own, void *context)
{
	ck_index *index = context;

	if (own || ck_log_find_pack(index->log, id, &(struct ck_pack){0}))
		return false;

	g_autofree char *path = local_trailer_path(index, id);
	if (path)
		unlink(path);
	ck_table_remove_pack(index->kv, id);
	return true;
}

static void drop_gone_packs(ck_index *index)
{
	CK_LOCK(&index->lock);
	GHashTableIter each;

	g_hash_table_foreach_remove(indexed_packs(index), drop_if_gone, index);
	g_hash_table_iter_init(&each, index->packs);
	while (g_hash_table_iter_next(&each, NULL, NULL))
		g_hash_table_iter_replace(&each, NULL);
}

static bool fetch_trailer(void *task, GError **error)
{
	struct trailer_fetch *fetch = task;
	g_autoptr(GError) failure = NULL;

	fetch->chunks = read_local_trailer(fetch->index, &fetch->pack);
	if (!fetch->chunks)
		fetch->chunks = ck_index_read_trailer(fetch->index, &fetch->pack, &failure);
	/* Compaction got there first, or it is damage, which whoever needs a chunk reports. */
	return fetch->chunks || ck_error_is(failure, ENOENT) || ck_error_is(failure, EBADMSG) ||
	       ck_fail_with(error, failure);
}

/* After the store has failed, only what this host has is still brought in. */
static void bring_in(ck_index *index, const struct ck_pack *packs, size_t count, GError **failure)
{
	struct trailer_fetch fetches[TRAILERS_AT_ONCE];

	for (size_t i = 0; i < count; i++)
		fetches[i] = (struct trailer_fetch){index, packs[i], NULL};
	if (!*failure)
		ck_pool_map(index->requests, fetch_trailer, fetches, sizeof(*fetches), count,
			    failure);
	for (size_t i = 0; i < count; i++) {
		g_autoptr(GArray) chunks = fetches[i].chunks;

		if (!chunks && *failure)
			chunks = read_local_trailer(index, &packs[i]);
		if (chunks)
			add_pack(index, &packs[i], chunks, false);
	}
}

static bool is_synced(ck_index *index, enum ck_kind kind, uint64_t version)
{
	return index->synced[kind] >= version && index->losses == ck_kv_losses(index->kv);
}

static bool sync_once(ck_index *index, enum ck_kind kind, GError **error)
{
	unsigned losses = ck_kv_losses(index->kv);
	uint64_t version = ck_log_head(index->log).pack_version;
	bool all;
	g_autoptr(GArray) packs = ck_log_packs_since(
		index->log, losses == index->losses ? index->synced[kind] : 0, &all);
	g_autoptr(GError) failure = NULL;

	select_missing(index, packs, kind);
	for (size_t i = 0; i < packs->len; i += TRAILERS_AT_ONCE)
		bring_in(index, &g_array_index(packs, struct ck_pack, i),
			 MIN(packs->len - i, TRAILERS_AT_ONCE), &failure);
	if (failure)
		return ck_fail_with(error, failure);
	if (all)
		drop_gone_packs(index);

	CK_LOCK(&index->lock);
	for (size_t lower = 0; lower <= kind && losses == ck_kv_losses(index->kv); lower++)
		index->synced[lower] = version;
	return true;
}

bool ck_index_sync(ck_index *index, enum ck_kind kind, GError **error)
{
	uint64_t version = ck_log_head(index->log).pack_version;

	if (is_synced(index, kind, version))
		return true;

	CK_LOCK(&index->sync_lock);
	while (!is_synced(index, kind, version))
		if (!sync_once(index, kind, error))
			return false;
	return true;
}

void ck_index_reset(ck_index *index)
{
	CK_LOCK(&index->sync_lock);
	CK_LOCK(&index->lock);
	g_autoptr(GArray) ids = ck_table_list_packs(index->kv);

	for (size_t i = 0; i < ids->len; i++)
		ck_table_remove_pack(index->kv, &g_array_index(ids, struct ck_pack_id, i));
	start_over(index);
}

GArray *ck_index_pack_chunks(ck_index *index, const struct ck_pack_id *id)
{
	return ck_table_pack_chunks(index->kv, id);
}

GArray *ck_index_copies(ck_index *index, const struct ck_id *id)
{
	return ck_table_copies(index->kv, id);
}

bool ck_index_similar(ck_index *index, enum ck_side side, uint32_t key, struct ck_id *id)
{
	return ck_table_similar(index->kv, side, key, id);
}
