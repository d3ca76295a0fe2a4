#include "core/index/resolver.h"

#define ANSWERS_KEPT 8192

struct ck_resolver {
	ck_index *index;
	ck_log *log;
	enum ck_packs_wanted wanted;
	GHashTable *answers;
};

struct answer {
	struct ck_id id;
	GArray *copies; /* or NULL */
	size_t refuted; /* how many of the first copies cannot be decoded */
	bool found;	/* the next one can */
	bool packs_added;
};

static void free_answer(void *pointer)
{
	struct answer *answer = pointer;

	g_clear_pointer(&answer->copies, g_array_unref);
	g_free(answer);
}

ck_resolver *ck_resolver_new(ck_index *index, ck_log *log, enum ck_packs_wanted wanted)
{
	ck_resolver *resolver = g_new(ck_resolver, 1);

	*resolver =
		(ck_resolver){index, log, wanted,
			      g_hash_table_new_full(ck_id_hash, ck_id_equal, free_answer, NULL)};
	return resolver;
}

void ck_resolver_free(ck_resolver *resolver)
{
	if (resolver)
		g_hash_table_unref(resolver->answers);
	g_free(resolver);
}

void ck_resolver_shed(ck_resolver *resolver)
{
	if (g_hash_table_size(resolver->answers) > ANSWERS_KEPT)
		g_hash_table_remove_all(resolver->answers);
}

static const struct ck_chunk *find_below(ck_resolver *resolver, const struct ck_id *id,
					 unsigned depth);

static bool is_usable(ck_resolver *resolver, const struct ck_chunk *copy)
{
	struct ck_pack pack;

	if (!ck_log_find_pack(resolver->log, &copy->pack, &pack) ||
	    (pack.retired_at && resolver->wanted == CK_LIVE_PACKS))
		return false;
	for (size_t i = 0; i < copy->base_count; i++)
		if (!find_below(resolver, &copy->bases[i], copy->depth))
			return false;
	return true;
}

/* `depth` falls with every step, so chunks that name each other as bases end the search. */
static const struct ck_chunk *find_below(ck_resolver *resolver, const struct ck_id *id,
					 unsigned depth)
{
	struct answer *answer = g_hash_table_lookup(resolver->answers, id);

	if (!answer) {
		answer = g_new(struct answer, 1);
		*answer =
			(struct answer){.id = *id, .copies = ck_index_copies(resolver->index, id)};
		g_hash_table_add(resolver->answers, answer);
	}
	for (; answer->copies && answer->refuted < answer->copies->len; answer->refuted++) {
		const struct ck_chunk *copy =
			&g_array_index(answer->copies, struct ck_chunk, answer->refuted);

		if (copy->depth >= depth)
			return NULL;
		answer->found = answer->found || is_usable(resolver, copy);
		if (answer->found)
			return copy;
	}
	return NULL;
}

const struct ck_chunk *ck_resolver_find(ck_resolver *resolver, const struct ck_id *id)
{
	return find_below(resolver, id, CK_CHAIN_MAX + 1);
}

void ck_resolver_add_packs(ck_resolver *resolver, const struct ck_chunk *chunk, GArray *packs)
{
	struct answer *answer = g_hash_table_lookup(resolver->answers, &chunk->id);

	if (answer->packs_added)
		return;
	answer->packs_added = true;
	ck_pack_ids_add(packs, &chunk->pack);
	for (size_t i = 0; i < chunk->base_count; i++)
		ck_resolver_add_packs(resolver, ck_resolver_find(resolver, &chunk->bases[i]),
				      packs);
}
