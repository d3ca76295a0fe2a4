/* The write pipeline's insides, shared by its files only. */
#pragma once
#include "core/data/backoff.h"
#include "core/data/commit.h"
#include "core/data/outbox.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#include <stdatomic.h>

/* A chunk that unpublished work needs. */
struct ck_need {
	struct ck_id id;
	struct ck_place place;
	struct ck_pack_id pack; /* where it was put, if it was found in or sent to the outbox */
	uint64_t epoch;		/* of the writer, from before it was last seen to be there */
	uint8_t kind;
	uint8_t depth; /* the most that will do: a base must stay shallower than its delta */
};

struct ck_claim {
	ck_writer *writer;
	int64_t birth;
	unsigned references; /* guarded by the writer's lock, as is the link */
	GList link;
	_Atomic uint64_t processed, uploaded;

	pthread_mutex_t lock; /* guards this group */
	GArray *needs;	      /* struct ck_need, that no hold covers */
	GArray *trusts;
	uint64_t upload_failures; /* a mark for ck_outbox_check() */

	/* These belong to whoever holds the writer's commit lock. */
	GArray *offered;       /* needs that the next commit will put under the hold */
	GArray *offered_packs; /* and the packs that they take */
	uint64_t hold;	       /* 0 until one is offered */
	bool held;	       /* a commit has made the hold, so it must still be there */
	GError *failure;
};

struct ck_attempt;

struct ck_writer {
	const struct ck_data *data;
	ck_reader *reader;
	struct ck_writer_options options;
	ck_outbox *outbox;
	ck_pool *encoders;
	ck_group *segments;
	ck_pool *background; /* publishes and folds */
	ck_group *chores;
	atomic_bool publishing, folding;
	_Atomic size_t unheld_needs;
	_Atomic uint64_t late_wins; /* commits that were confirmed only after a retirement */
	struct ck_backoff base_fetches;

	pthread_mutex_t lock; /* guards this group */
	GQueue claims;
	GArray *abandoned_holds;
	struct ck_place next_place[CK_KINDS];

	pthread_mutex_t commit_lock; /* guards this group, and is held throughout a commit */
	struct ck_attempt *in_doubt;
	uint64_t record_bytes; /* of the commits won, less their inline packs */
	int64_t yield_until, last_loss_at, last_win_at;
	unsigned streak;
};

/* Changes whenever a chunk that was in the index or the outbox may have gone. */
uint64_t ck_writer_epoch(ck_writer *writer);
/* Gives a new chunk the place after the last one of its kind. */
void ck_writer_place(ck_writer *writer, enum ck_kind kind, struct ck_outgoing *items, size_t count);
/* Starts a commit in the background, if enough has piled up. */
void ck_writer_publish_if_due(void *writer);
/* Does nothing if another commit is under way, since that one carries the same. */
void ck_writer_try_publish(ck_writer *writer);
void ck_writer_drop_attempt(ck_writer *writer);
/* After a commit was won. */
void ck_writer_fold_if_due(ck_writer *writer);

void ck_claim_add_needs(ck_claim *claim, const struct ck_need *needs, size_t count);
/*
 * The rest need the commit lock, and fail only if the store does: a claim that cannot be made
 * whole keeps the reason, for ck_claim_check().
 */
/* For a commit that will carry the claim. Sets *unsent if any of it is still in the outbox. */
bool ck_claim_secure(ck_claim *claim, bool *unsent, GError **error);
/* For any other commit: adds a hold on what the log has, or will with this commit. */
bool ck_claim_offer_hold(ck_claim *claim, struct ck_commit *commit, GError **error);
/* The commit that had the offer was won. */
void ck_claim_confirm_hold(ck_claim *claim);
/* The commit that carried the claim was won. */
void ck_claim_end(ck_claim *claim);
