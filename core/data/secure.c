/*
 * Keeping a claim whole while compaction runs beside it.
 *
 * A compactor drops what no commit reaches. So each commit of a writer puts the packs that its
 * unfinished claims need under holds, which compactors leave alone. What a compactor drops before
 * that, it drops in an earlier commit; the writer passes that one on its way to its own, sees the
 * epoch change, looks again, and stores what went.
 */
#include "core/data/load.h"
#include "core/data/private.h"
#include "core/data/trust.h"
#include "core/format/checksum.h"
#include "core/index/resolver.h"
#include "core/util/random.h"

static void fail_claim(ck_claim *claim, const char *reason)
{
	if (!claim->failure)
		claim->failure = g_error_new(CK_ERROR, ESTALE, "%s; write it again", reason);
}

/* From the cache, or from a pack that is retired but not yet deleted. */
static GBytes *recover(ck_writer *writer, const struct ck_need *need, GError **error)
{
	struct ck_cache_item item = {need->place, g_malloc(need->place.size), false};
	g_autoptr(GBytes) cached = g_bytes_new_take(item.bytes, need->place.size);

	if (need->place.size)
		ck_cache_read(writer->data->cache, &item, 1);
	return item.found ? g_steal_pointer(&cached)
			  : ck_reader_get_node(writer->reader, &need->id, error);
}

static bool store_again(ck_claim *claim, struct ck_need *need, GError **error)
{
	ck_writer *writer = claim->writer;
	g_autoptr(GBytes) bytes = recover(writer, need, error);
	if (!bytes)
		return false;

	struct ck_span plain = ck_span_of(bytes);
	g_autofree uint8_t *scratch = g_malloc(plain.size);
	struct ck_outgoing item = ck_outgoing_whole(
		&(struct ck_chunk){.id = need->id, .place = need->place}, plain, scratch);
	if (!need->place.size) {
		item.chunk.place.size = plain.size;
		item.chunk.place.checksum = ck_checksum(plain.bytes, plain.size);
		ck_writer_place(writer, need->kind, &item, 1);
	}
	ck_outbox_put(writer->outbox, need->kind, &item, 1);
	claim->uploaded += item.duplicate ? 0 : item.chunk.stored_size;
	need->pack = item.chunk.pack;
	return true;
}

/* A chunk that cannot be had fails the claim; any other error is the store's. */
static bool absorb_loss(ck_claim *claim, GError *failure, GError **error)
{
	if (!ck_error_is(failure, EBADMSG))
		return ck_fail_with(error, failure);
	fail_claim(claim, "data that this write relied on has left both the store and the cache");
	return true;
}

/* Afterwards the need is in the outbox, or else *chunk is its copy in the log. */
static bool locate(ck_claim *claim, ck_resolver *resolver, struct ck_need *need,
		   const struct ck_chunk **chunk, GError **error)
{
	ck_writer *writer = claim->writer;
	g_autoptr(GError) failure = NULL;

	*chunk = NULL;
	if (claim->failure || ck_outbox_has_pack(writer->outbox, &need->pack))
		return true;
	if (!ck_index_sync(writer->data->index, CK_KIND_DATA, error))
		return false;

	ck_resolver_shed(resolver);
	const struct ck_chunk *found = ck_resolver_find(resolver, &need->id);
	if (found && found->depth <= need->depth) {
		*chunk = found;
		return true;
	}
	return store_again(claim, need, &failure) || absorb_loss(claim, failure, error);
}

static void check_hold(ck_claim *claim)
{
	CK_STATE(state, claim->writer->data->log);
	if (claim->held && !ck_state_hold(state, claim->hold))
		fail_claim(claim, "this write stood still until compaction gave up on it, or a "
				  "repair found damage in what it had stored");
}

/* Takes the array at *field, so that it can be worked on while streams add to a new one. */
static GArray *take(ck_claim *claim, GArray **field, GArray *empty)
{
	CK_LOCK(&claim->lock);
	GArray *taken = *field;

	*field = empty;
	return taken;
}

static GArray *take_needs(ck_claim *claim)
{
	return take(claim, &claim->needs, g_array_new(false, false, sizeof(struct ck_need)));
}

static void withdraw_offer(ck_claim *claim)
{
	ck_claim_add_needs(claim, (struct ck_need *)claim->offered->data, claim->offered->len);
	g_array_set_size(claim->offered, 0);
	g_array_set_size(claim->offered_packs, 0);
}

static bool store_missing(void *context, const struct ck_id *id, enum ck_kind kind, GError **error)
{
	ck_claim *claim = context;
	struct ck_need need = {.id = *id, .kind = kind, .depth = CK_CHAIN_MAX};

	if (!store_again(claim, &need, error))
		return false;
	ck_claim_add_needs(claim, &need, 1);
	return true;
}

static bool secure_trust(ck_claim *claim, struct ck_trust *trust, GError **error)
{
	ck_log *log = claim->writer->data->log;
	uint64_t epoch = ck_log_head(log).epoch;
	g_autoptr(GError) failure = NULL;

	if (trust->epoch != epoch && !claim->failure && !ck_proof_holds(log, trust->proof)) {
		g_autoptr(GBytes) packs = ck_content_prove(claim->writer->reader, &trust->content,
							   store_missing, claim, &failure);
		if (!packs)
			return absorb_loss(claim, failure, error);
	}
	trust->epoch = epoch;
	return true;
}

static bool secure_trusts(ck_claim *claim, GError **error)
{
	g_autoptr(GArray) trusts = take(claim, &claim->trusts, ck_trusts_new());
	bool secured = true;

	for (size_t i = 0; i < trusts->len && secured; i++)
		secured = secure_trust(claim, &g_array_index(trusts, struct ck_trust, i), error);

	CK_LOCK(&claim->lock);
	g_array_append_vals(claim->trusts, trusts->data, trusts->len);
	g_array_set_clear_func(trusts, NULL);
	return secured;
}

bool ck_claim_secure(ck_claim *claim, bool *unsent, GError **error)
{
	ck_writer *writer = claim->writer;
	uint64_t epoch = ck_writer_epoch(writer);

	check_hold(claim);
	withdraw_offer(claim);
	if (!secure_trusts(claim, error))
		return false;

	g_autoptr(ck_resolver) resolver =
		ck_resolver_new(writer->data->index, writer->data->log, CK_LIVE_PACKS);
	g_autoptr(GArray) needs = take_needs(claim);
	bool secured = true;
	for (size_t i = 0; i < needs->len && secured; i++) {
		struct ck_need *need = &g_array_index(needs, struct ck_need, i);
		const struct ck_chunk *chunk;

		secured = need->epoch == epoch || locate(claim, resolver, need, &chunk, error);
		if (secured)
			need->epoch = epoch;
		*unsent = *unsent || ck_outbox_has_pack(writer->outbox, &need->pack);
	}
	ck_claim_add_needs(claim, (struct ck_need *)needs->data, needs->len);
	return secured;
}

/* An offer outlives a lost attempt, so that a large claim does not lose every race. */
static bool offer_stands(ck_claim *claim, const struct ck_commit *commit)
{
	CK_STATE(state, claim->writer->data->log);
	for (size_t i = 0; i < claim->offered_packs->len; i++) {
		const struct ck_pack_id *id =
			&g_array_index(claim->offered_packs, struct ck_pack_id, i);

		if (!ck_state_pack_is_live(state, id) && !ck_commit_adds_pack(commit, id))
			return false;
	}
	return true;
}

static bool extend_offer(ck_claim *claim, const struct ck_commit *commit, GError **error)
{
	const struct ck_data *data = claim->writer->data;
	g_autoptr(ck_resolver) resolver = ck_resolver_new(data->index, data->log, CK_LIVE_PACKS);
	g_autoptr(GArray) needs = take_needs(claim);
	size_t kept = 0;
	bool located = true;

	for (size_t i = 0; i < needs->len; i++) {
		struct ck_need need = g_array_index(needs, struct ck_need, i);
		const struct ck_chunk *chunk = NULL;

		located = located && locate(claim, resolver, &need, &chunk, error);
		if (chunk) {
			ck_resolver_add_packs(resolver, chunk, claim->offered_packs);
		} else if (located && ck_commit_adds_pack(commit, &need.pack)) {
			ck_pack_ids_add(claim->offered_packs, &need.pack);
		} else {
			g_array_index(needs, struct ck_need, kept++) = need;
			continue;
		}
		g_array_append_val(claim->offered, need);
	}
	ck_claim_add_needs(claim, (struct ck_need *)needs->data, kept);
	return located;
}

bool ck_claim_offer_hold(ck_claim *claim, struct ck_commit *commit, GError **error)
{
	check_hold(claim);
	if (claim->failure)
		return true;
	if (!offer_stands(claim, commit))
		withdraw_offer(claim);
	if (!extend_offer(claim, commit, error))
		return false;
	if (!claim->offered->len)
		return true;

	while (!claim->hold)
		claim->hold = ck_random_u64();
	struct ck_hold *hold = ck_hold_new(claim->hold);
	hold->renewed_at = commit->time;
	g_array_append_vals(hold->packs, claim->offered_packs->data, claim->offered_packs->len);
	g_ptr_array_add(commit->holds, hold);
	return true;
}
