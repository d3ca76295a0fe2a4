/* Shared by the files of this folder only. */
#pragma once
#include "core/log/log.h"
#include "core/util/clock.h"
#include "core/util/lru.h"
#include "core/util/scope.h"

#include <stdatomic.h>

/*
 * For this long after the head was proved, a missing successor means that nothing is new. That
 * holds because trimming spares young commits; if clocks are off, a reader lags, and no more.
 */
#define CK_PROOF_LIFETIME CK_SECOND

#define CK_RIVALS_TRACKED 32

struct ck_log {
	ck_store *store;
	struct ck_identity identity;
	ck_pool *requests;
	char **directories;
	uint64_t writer;
	uint64_t doubtful_seq; /* only the one appender touches it */

	pthread_rwlock_t lock; /* guards this group */
	struct ck_state *state;
	struct ck_head head;
	GArray *new_packs; /* the last that were added, one for each step of pack_version */
	struct {
		uint64_t writer;
		int64_t seen_at;
	} rivals[CK_RIVALS_TRACKED];

	pthread_mutex_t objects_lock;
	ck_lru *objects; /* recent commits by number, for their inline packs */

	pthread_mutex_t refresh_lock; /* held throughout a catch-up */
	_Atomic int64_t refreshed_at; /* when the last good one began; steady clock, or 0 */
	_Atomic int64_t proved_at;    /* likewise */
	_Atomic uint64_t taken_seq;   /* a number that an append found taken */
	int64_t failed_at;	      /* when the last one failed, with `failure` */
	GError *failure;
};

/* What the store says of a commit that this process believes in. */
struct ck_proof {
	uint64_t newest_base; /* or 0 */
	bool present;	      /* it is there, with the expected hash */
};

/* False if the commit is not the state's successor, nor the one applied last. */
bool ck_log_apply(ck_log *log, const struct ck_commit *commit, GBytes *object);
/* Takes `state` in place of the present one. */
void ck_log_replace_state(ck_log *log, struct ck_state *state);
/* The same, unless another thread has brought the head as far already. */
void ck_log_skip_to(ck_log *log, struct ck_state *state);
void ck_log_load_saved(ck_log *log);

bool ck_log_prove(ck_log *log, uint64_t seq, const struct ck_id *hash, struct ck_proof *proof,
		  GError **error);
/* The numbers in CK_LOG or CK_BASE, ascending, as uint64_t. */
GArray *ck_log_list(ck_log *log, const char *folder, GError **error);
struct ck_state *ck_log_read_base(ck_log *log, uint64_t seq, GError **error);
struct ck_commit *ck_log_read_commit(ck_log *log, uint64_t seq, GBytes **object, GError **error);
