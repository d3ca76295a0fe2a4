#include "core/data/trust.h"

#include "core/index/resolver.h"

struct prover {
	ck_reader *reader;
	ck_resolver *resolver;
	GArray *packs;
	ck_missing_fn *missing;
	void *context;
};

static void clear_trust(void *trust)
{
	g_bytes_unref(((struct ck_trust *)trust)->proof);
}

GArray *ck_trusts_new(void)
{
	GArray *trusts = g_array_new(false, false, sizeof(struct ck_trust));

	g_array_set_clear_func(trusts, clear_trust);
	return trusts;
}

static bool prove_part(struct prover *prover, const struct ck_content *part, GError **error)
{
	if (ck_id_is_zero(&part->id))
		return true;

	ck_resolver_shed(prover->resolver);
	const struct ck_chunk *chunk = ck_resolver_find(prover->resolver, &part->id);
	if (chunk)
		ck_resolver_add_packs(prover->resolver, chunk, prover->packs);
	else if (!prover->missing)
		return ck_fail(error, ENOENT, "chunk %.16s is gone", ck_id_hex(&part->id).text);
	else if (!prover->missing(prover->context, &part->id,
				  part->height ? CK_KIND_TREE : CK_KIND_DATA, error))
		return false;
	if (!part->height)
		return true;

	g_autoptr(GArray) parts = ck_reader_get_list(prover->reader, part, error);
	for (size_t i = 0; parts && i < parts->len; i++)
		if (!prove_part(prover, &g_array_index(parts, struct ck_content, i), error))
			return false;
	return parts;
}

GBytes *ck_content_prove(ck_reader *reader, const struct ck_content *content,
			 ck_missing_fn *missing, void *context, GError **error)
{
	const struct ck_data *data = ck_reader_data(reader);
	g_autoptr(ck_resolver) resolver = ck_resolver_new(data->index, data->log, CK_LIVE_PACKS);
	g_autoptr(GArray) packs = ck_pack_ids_new();
	struct prover prover = {reader, resolver, packs, missing, context};

	if (!ck_index_sync(data->index, CK_KIND_DATA, error) ||
	    !prove_part(&prover, content, error))
		return NULL;
	return g_bytes_new(packs->data, packs->len * sizeof(struct ck_pack_id));
}

bool ck_proof_holds(ck_log *log, GBytes *proof)
{
	struct ck_wire in = {.rest = ck_span_of(proof)};
	bool holds = in.rest.size;

	CK_STATE(state, log);
	while (holds && in.rest.size) {
		struct ck_pack_id id;

		ck_wire_get(&in, &id, sizeof(id));
		holds = ck_state_pack_is_live(state, &id);
	}
	return holds;
}
