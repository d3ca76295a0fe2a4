#include "core/ops/upkeep/tidy.h"

#include "core/data/commit.h"
#include "core/data/outbox.h"
#include "core/util/clock.h"

/* Their ids must fit in a commit. The next run takes the rest. */
#define DELETIONS_MAX (CK_COMMIT_MAX / 4 / sizeof(struct ck_pack_id))

/* Things from this time on are kept. An age of 0 means all, whatever other hosts' clocks said. */
static int64_t cutoff(int64_t age)
{
	return age ? ck_clock_wall() - age : INT64_MAX;
}

static bool propose(ck_repo *repo,
		    bool (*build)(void *, const struct ck_head *, struct ck_commit *, GError **),
		    void *context, GError **error)
{
	return ck_writer_commit(repo->writer,
				&(struct ck_proposal){.build = build, .context = context}, error);
}

bool ck_tidy_trash(ck_repo *repo, const struct ck_compact_options *options,
		   struct ck_compact_report *report, GError **error)
{
	struct ck_change change = {.kind = CK_EMPTY_TRASH, .before = cutoff(options->keep_deleted)};
	g_autoptr(GPtrArray) entries = ck_txn_list_trash(repo->txn, error);
	size_t expired = 0;

	if (!entries)
		return false;
	while (expired < entries->len && ck_trash_time(entries->pdata[expired]) < change.before)
		expired++;
	report->trash_expired += expired;
	return !expired || options->dry_run || ck_txn_apply(repo->txn, &change, error);
}

struct expiry {
	ck_log *log;
	int64_t before;
};

static size_t list_expired_holds(const struct expiry *expiry, GArray *ids)
{
	CK_STATE(state, expiry->log);
	g_autoptr(GPtrArray) holds = ck_state_list_holds(state);
	size_t count = 0;

	for (size_t i = 0; i < holds->len; i++) {
		const struct ck_hold *hold = holds->pdata[i];

		if (hold->renewed_at >= expiry->before)
			continue;
		count++;
		if (ids)
			g_array_append_val(ids, hold->id);
	}
	return count;
}

static bool release_holds(void *expiry, const struct ck_head *head, struct ck_commit *commit,
			  GError **error)
{
	list_expired_holds(expiry, commit->released);
	return true;
}

bool ck_tidy_holds(ck_repo *repo, const struct ck_compact_options *options,
		   struct ck_compact_report *report, GError **error)
{
	struct expiry expiry = {repo->data.log, cutoff(options->keep_unfinished)};
	size_t count = list_expired_holds(&expiry, NULL);

	report->holds_expired += count;
	return !count || options->dry_run || propose(repo, release_holds, &expiry, error);
}

/* Packs to delete, on the word of one commit. */
typedef struct {
	uint64_t seq;
	struct ck_id hash;
	GArray *ids;
	uint64_t bytes;
} ck_doomed;

static void clear_doomed(ck_doomed *doomed)
{
	g_clear_pointer(&doomed->ids, g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_doomed, clear_doomed)

static ck_doomed doomed_by(const struct ck_state *state)
{
	return (ck_doomed){state->seq, state->hash, ck_pack_ids_new(), 0};
}

/* If the commit cannot be vouched for, it deletes nothing, and empties the list. */
static bool delete_doomed(ck_repo *repo, ck_doomed *doomed, bool dry_run,
			  struct ck_compact_report *report, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	bool genuine = dry_run;

	if (doomed->ids->len && !dry_run &&
	    !ck_log_vouch(repo->data.log, doomed->seq, &doomed->hash, &genuine, error))
		return false;
	if (!genuine) {
		g_array_set_size(doomed->ids, 0);
		return true;
	}
	for (size_t i = 0; i < doomed->ids->len; i++)
		g_ptr_array_add(names, g_strdup(ck_pack_name(&g_array_index(doomed->ids,
									    struct ck_pack_id, i))
							.text));
	report->objects_deleted += names->len;
	report->bytes_deleted += doomed->bytes;
	return dry_run || ck_store_delete(repo->data.store, (const char *const *)names->pdata,
					  names->len, error);
}

static ck_doomed list_retired(ck_log *log, int64_t before, uint64_t *bytes_in_grace)
{
	CK_STATE(state, log);
	g_autoptr(GArray) packs = ck_state_list_packs(state);
	g_autoptr(GArray) held = ck_state_held_packs(state);
	ck_doomed doomed = doomed_by(state);

	*bytes_in_grace = 0;
	for (size_t i = 0; i < packs->len; i++) {
		const struct ck_pack *pack = &g_array_index(packs, struct ck_pack, i);

		if (!pack->retired_at)
			continue;
		if (pack->retired_at >= before || ck_pack_ids_contain(held, &pack->id) ||
		    doomed.ids->len == DELETIONS_MAX) {
			*bytes_in_grace += pack->size;
		} else {
			g_array_append_val(doomed.ids, pack->id);
			doomed.bytes += pack->size;
		}
	}
	return doomed;
}

static bool forget_deleted(void *context, const struct ck_head *head, struct ck_commit *commit,
			   GError **error)
{
	const GArray *ids = context;

	g_array_append_vals(commit->deleted, ids->data, ids->len);
	return true;
}

bool ck_tidy_retired(ck_repo *repo, const struct ck_compact_options *options,
		     struct ck_compact_report *report, GError **error)
{
	g_auto(ck_doomed) doomed = list_retired(repo->data.log, MAX(cutoff(options->grace), 1),
						&report->bytes_in_grace);

	return delete_doomed(repo, &doomed, options->dry_run, report, error) &&
	       (!doomed.ids->len || options->dry_run ||
		propose(repo, forget_deleted, doomed.ids, error));
}

/* The listed packs, born before `barrier`, that the log does not know. */
static ck_doomed list_orphans(ck_repo *repo, const GPtrArray *objects, uint64_t barrier)
{
	CK_STATE(state, repo->data.log);
	ck_doomed doomed = doomed_by(state);

	/* With no log at all, it is likelier lost than never written. */
	for (size_t i = 0; i < objects->len && state->seq; i++) {
		const struct ck_object *object = objects->pdata[i];
		struct ck_pack_id id;

		if (!ck_pack_name_parse(&repo->data.identity, object->name, &id) ||
		    ck_pack_id_birth(&id) >= barrier || ck_state_pack(state, &id))
			continue;
		g_array_append_val(doomed.ids, id);
		doomed.bytes += object->size;
	}
	return doomed;
}

static bool raise_barrier(void *barrier, const struct ck_head *head, struct ck_commit *commit,
			  GError **error)
{
	commit->barrier = *(const uint64_t *)barrier;
	return true;
}

/*
 * An orphan may be a pack that a slow writer is about to add. So a commit first bars all packs
 * born before some second; what the log does not have after that commit, it never will.
 */
bool ck_tidy_orphans(ck_repo *repo, const struct ck_compact_options *options,
		     struct ck_compact_report *report, GError **error)
{
	ck_store *store = repo->data.store;
	uint64_t barrier = options->keep_unfinished
				   ? (uint64_t)MAX(cutoff(options->keep_unfinished) / CK_SECOND, 0)
				   : ck_pack_birth_now(repo->data.log) + 1;
	g_autoptr(GPtrArray) objects = ck_store_list(store, CK_PACKS, error);
	if (!objects)
		return false;

	g_auto(ck_doomed) suspects = list_orphans(repo, objects, barrier);
	if (options->dry_run)
		return delete_doomed(repo, &suspects, true, report, error);
	if (suspects.ids->len && !propose(repo, raise_barrier, &barrier, error))
		return false;

	g_auto(ck_doomed) orphans =
		list_orphans(repo, objects, ck_log_head(repo->data.log).barrier);
	return delete_doomed(repo, &orphans, false, report, error) &&
	       ck_store_sweep(store, options->keep_unfinished, error);
}
