/* What the log adds up to. A base is this, stored. */
#pragma once
#include "core/format/commit.h"

#define CK_STATE_MAX (256 * CK_MIB) /* some 8 million packs */

/* Lets a writer whose commit was folded away learn whether it won. */
struct ck_last_commit {
	uint64_t writer, seq;
};

struct ck_state {
	uint64_t seq;
	struct ck_id hash;
	struct ck_id root;
	int64_t time;
	GHashTable *packs; /* by id: struct ck_pack, live or retired */
	GQueue pack_order; /* the same, as the log added them */
	GHashTable *holds; /* by id */
	GPtrArray *plans;
	uint64_t barrier;
	GArray *writers;	  /* struct ck_last_commit, oldest first */
	uint64_t writers_horizon; /* writers whose last commit is at most this are not listed */
	uint64_t fold_seq;
	uint64_t inline_bytes; /* of the packs that commits have carried since that fold */
	struct ck_activity activity;
	uint64_t survey_time;
};

struct ck_state *ck_state_new(void);
void ck_state_free(struct ck_state *state);
typedef struct ck_state ck_state;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_state, ck_state_free)

/* `commit` must be the state's successor. */
void ck_state_apply(struct ck_state *state, const struct ck_commit *commit,
		    const struct ck_id *hash);

const struct ck_pack *ck_state_pack(const struct ck_state *state, const struct ck_pack_id *id);
bool ck_state_pack_is_live(const struct ck_state *state, const struct ck_pack_id *id);
/* A copy of every struct ck_pack, in the log's order. */
GArray *ck_state_list_packs(const struct ck_state *state);
struct ck_hold *ck_state_hold(const struct ck_state *state, uint64_t id);
/* The state keeps owning them. */
GPtrArray *ck_state_list_holds(const struct ck_state *state);
/* Every held pack, sorted. */
GArray *ck_state_held_packs(const struct ck_state *state);
/* 0 if the writer is not listed. */
uint64_t ck_state_last_commit(const struct ck_state *state, uint64_t writer);

GBytes *ck_state_encode(const struct ck_state *state);
struct ck_state *ck_state_decode(struct ck_span record, GError **error);
