/* The state in memory: who may look at it, and how a commit moves it on. */
#include "core/log/private.h"
#include "core/util/random.h"

#define OBJECTS_KEPT (24 * CK_MIB)
#define RIVAL_MEMORY (3 * CK_SECOND)

ck_log *ck_log_open(ck_store *store, const struct ck_identity *identity, ck_pool *requests,
		    const char *const *directories)
{
	ck_log *log = g_new(ck_log, 1);

	*log = (ck_log){
		.store = store,
		.identity = *identity,
		.requests = requests,
		.directories = g_strdupv((char **)directories),
		.writer = ck_random_u64(),
		.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
		.new_packs = g_array_new(false, false, sizeof(struct ck_pack)),
		.objects_lock = PTHREAD_MUTEX_INITIALIZER,
		.objects =
			ck_lru_new(sizeof(uint64_t), OBJECTS_KEPT, (GDestroyNotify)g_bytes_unref),
		.refresh_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	ck_log_replace_state(log, ck_state_new());
	ck_log_load_saved(log);
	return log;
}

void ck_log_free(ck_log *log)
{
	if (!log)
		return;
	ck_log_save(log);
	ck_state_free(log->state);
	g_strfreev(log->directories);
	g_array_unref(log->new_packs);
	ck_lru_free(log->objects);
	g_clear_error(&log->failure);
	g_free(log);
}

struct ck_head ck_log_head(ck_log *log)
{
	CK_READ_LOCK(&log->lock);
	return log->head;
}

const struct ck_state *ck_log_lock_state(ck_log *log)
{
	pthread_rwlock_rdlock(&log->lock);
	return log->state;
}

void ck_log_unlock_state(ck_log **log)
{
	pthread_rwlock_unlock(&(*log)->lock);
}

static void follow_state(ck_log *log)
{
	log->head.seq = log->state->seq;
	log->head.hash = log->state->hash;
	log->head.root = log->state->root;
	log->head.barrier = log->state->barrier;
	log->head.own_seq = ck_state_last_commit(log->state, log->writer);
}

static void forget_new_packs(ck_log *log)
{
	g_array_set_size(log->new_packs, 0);
	log->head.pack_version++;
}

/* The caller holds the lock. */
static void replace_state(ck_log *log, struct ck_state *state)
{
	ck_state_free(log->state);
	log->state = state;
	follow_state(log);
	forget_new_packs(log);
	log->head.epoch++;
	log->head.foreign_epoch++;
	log->head.foreign_version++;

	CK_LOCK(&log->objects_lock);
	ck_lru_clear(log->objects);
}

void ck_log_replace_state(ck_log *log, struct ck_state *state)
{
	CK_WRITE_LOCK(&log->lock);
	replace_state(log, state);
}

void ck_log_skip_to(ck_log *log, struct ck_state *state)
{
	CK_WRITE_LOCK(&log->lock);
	if (state->seq > log->head.seq)
		replace_state(log, state);
	else
		ck_state_free(state);
}

static void note_rival(ck_log *log, uint64_t writer)
{
	size_t slot = 0;

	for (size_t i = 0; i < CK_RIVALS_TRACKED && log->rivals[slot].writer != writer; i++)
		if (log->rivals[i].writer == writer ||
		    log->rivals[i].seen_at < log->rivals[slot].seen_at)
			slot = i;
	log->rivals[slot].writer = writer;
	log->rivals[slot].seen_at = ck_clock_steady();
}

unsigned ck_log_rivals(ck_log *log)
{
	int64_t since = ck_clock_steady() - RIVAL_MEMORY;
	unsigned count = 0;

	CK_READ_LOCK(&log->lock);
	for (size_t i = 0; i < CK_RIVALS_TRACKED; i++)
		count += log->rivals[i].writer && log->rivals[i].seen_at > since;
	return count;
}

bool ck_log_apply(ck_log *log, const struct ck_commit *commit, GBytes *object)
{
	const struct ck_id *hash = g_bytes_get_data(object, NULL);

	CK_WRITE_LOCK(&log->lock);
	if (commit->seq != log->head.seq + 1 || !ck_id_equal(&commit->parent, &log->head.hash))
		return ck_id_equal(hash, &log->head.hash);

	if (commit->writer != log->writer) {
		log->head.foreign_version += !ck_id_equal(&commit->root, &log->head.root);
		/* What this process finds at its start is history, not competition. */
		if (log->refreshed_at)
			note_rival(log, commit->writer);
	}
	ck_state_apply(log->state, commit, hash);
	follow_state(log);
	g_array_append_vals(log->new_packs, commit->added->data, commit->added->len);
	log->head.pack_version += commit->added->len;
	if (commit->retired->len || commit->deleted->len)
		forget_new_packs(log);
	if (commit->retired->len && !commit->fold) {
		log->head.epoch++;
		log->head.foreign_epoch += commit->writer != log->writer;
	}

	CK_LOCK(&log->objects_lock);
	ck_lru_put(log->objects, &commit->seq, g_bytes_ref(object), g_bytes_get_size(object));
	return true;
}

bool ck_log_find_pack(ck_log *log, const struct ck_pack_id *id, struct ck_pack *pack)
{
	CK_STATE(state, log);
	const struct ck_pack *found = ck_state_pack(state, id);

	if (found)
		*pack = *found;
	return found;
}

GArray *ck_log_packs_since(ck_log *log, uint64_t version, bool *all)
{
	CK_STATE(state, log);
	uint64_t count = log->head.pack_version - version;

	*all = count > log->new_packs->len;
	if (*all)
		return ck_state_list_packs(state);

	GArray *packs = g_array_new(false, false, sizeof(struct ck_pack));
	for (size_t i = log->new_packs->len - count; i < log->new_packs->len; i++)
		g_array_append_val(packs, g_array_index(log->new_packs, struct ck_pack, i));
	return packs;
}

static GBytes *slice_recent_commit(ck_log *log, uint64_t seq, size_t offset, size_t size)
{
	CK_LOCK(&log->objects_lock);
	GBytes *object = ck_lru_get(log->objects, &seq);

	if (!object || offset + size > g_bytes_get_size(object))
		return NULL;
	return g_bytes_new_from_bytes(object, offset, size);
}

GBytes *ck_log_read_pack(ck_log *log, const struct ck_pack *pack, uint32_t offset, uint32_t size,
			 GError **error)
{
	if (!pack->commit)
		return ck_store_get_range(log->store, ck_pack_name(&pack->id).text, offset, size,
					  error);

	offset += pack->commit_offset;
	GBytes *recent = slice_recent_commit(log, pack->commit, offset, size);
	if (recent)
		return recent;
	return ck_store_get_range(log->store, ck_log_name(CK_LOG, pack->commit).text, offset, size,
				  error);
}

GBytes *ck_log_read_inline_pack(ck_log *log, const struct ck_pack *pack, GError **error)
{
	GBytes *recent = slice_recent_commit(log, pack->commit, pack->commit_offset, pack->size);
	if (recent)
		return recent;

	g_autoptr(GBytes) object = NULL;
	g_autoptr(ck_commit) commit = ck_log_read_commit(log, pack->commit, &object, error);
	if (!commit)
		return NULL;
	if (ck_commit_adds_pack(commit, &pack->id) &&
	    pack->commit_offset + pack->size <= g_bytes_get_size(object))
		return g_bytes_new_from_bytes(object, pack->commit_offset, pack->size);
	g_set_error(error, CK_ERROR, ENOENT, "%s was trimmed",
		    ck_log_name(CK_LOG, pack->commit).text);
	return NULL;
}
