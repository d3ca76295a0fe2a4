/* A claim's life, and what it has been told to rely on. */
#include "core/data/private.h"
#include "core/data/trust.h"

ck_claim *ck_claim_new(ck_writer *writer)
{
	ck_claim *claim = g_new(ck_claim, 1);

	*claim = (ck_claim){
		.writer = writer,
		.birth = ck_clock_wall(),
		.references = 1,
		.link.data = claim,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.needs = g_array_new(false, false, sizeof(struct ck_need)),
		.trusts = ck_trusts_new(),
		.offered = g_array_new(false, false, sizeof(struct ck_need)),
		.offered_packs = ck_pack_ids_new(),
	};
	ck_outbox_check(writer->outbox, &claim->upload_failures, NULL);

	CK_LOCK(&writer->lock);
	g_queue_push_tail_link(&writer->claims, &claim->link);
	return claim;
}

ck_claim *ck_claim_ref(ck_claim *claim)
{
	CK_LOCK(&claim->writer->lock);
	claim->references++;
	return claim;
}

void ck_claim_unref(ck_claim *claim)
{
	if (!claim)
		return;

	ck_writer *writer = claim->writer;
	CK_LOCK(&writer->lock);
	if (--claim->references)
		return;
	g_queue_unlink(&writer->claims, &claim->link);
	if (claim->hold)
		g_array_append_val(writer->abandoned_holds, claim->hold);
	g_array_unref(claim->needs);
	g_array_unref(claim->trusts);
	g_array_unref(claim->offered);
	g_array_unref(claim->offered_packs);
	g_clear_error(&claim->failure);
	g_free(claim);
}

int64_t ck_claim_birth(const ck_claim *claim)
{
	return claim->birth;
}

struct ck_claim_counters ck_claim_counters(ck_claim *claim)
{
	return (struct ck_claim_counters){claim->processed, claim->uploaded};
}

void ck_claim_add_needs(ck_claim *claim, const struct ck_need *needs, size_t count)
{
	CK_LOCK(&claim->lock);
	g_array_append_vals(claim->needs, needs, count);
}

static void add_trust(ck_claim *claim, struct ck_trust trust)
{
	CK_LOCK(&claim->lock);
	g_array_append_val(claim->trusts, trust);
}

void ck_claim_trust(ck_claim *claim, const struct ck_content *content, uint64_t epoch)
{
	add_trust(claim, (struct ck_trust){.content = *content, .epoch = epoch});
}

bool ck_claim_adopt(ck_claim *claim, const struct ck_content *content, GBytes **proof)
{
	const struct ck_data *data = claim->writer->data;
	uint64_t epoch = ck_log_head(data->log).epoch;

	if (!ck_proof_holds(data->log, *proof)) {
		g_clear_pointer(proof, g_bytes_unref);
		*proof = ck_content_prove(claim->writer->reader, content, NULL, NULL, NULL);
	}
	if (*proof)
		add_trust(claim, (struct ck_trust){*content, epoch, g_bytes_ref(*proof)});
	return *proof;
}

bool ck_claim_check(ck_claim *claim, GError **error)
{
	return !claim->failure || ck_fail_with(error, claim->failure);
}

void ck_claim_confirm_hold(ck_claim *claim)
{
	claim->held = true;
	g_array_set_size(claim->offered, 0);
	g_array_set_size(claim->offered_packs, 0);
}

void ck_claim_end(ck_claim *claim)
{
	ck_claim_confirm_hold(claim);
	claim->held = false;
	claim->hold = 0;

	CK_LOCK(&claim->lock);
	g_array_set_size(claim->needs, 0);
	g_array_set_size(claim->trusts, 0);
}
