/* Making a commit: with the writer's packs and holds aboard, again and again until it wins. */
#pragma once
#include "core/data/writer.h"

struct ck_proposal {
	/* The work that this commit publishes. Winning ends these claims. */
	ck_claim *const *claims;
	size_t claim_count;
	/*
	 * Adds to `commit`, the successor of `head`. It runs once for each attempt, and must decide
	 * anew each time. Failing ends the proposal. May be NULL.
	 */
	bool (*build)(void *context, const struct ck_head *head, struct ck_commit *commit,
		      GError **error);
	/*
	 * Optional. Told once of each built attempt, never with CK_IN_DOUBT: an attempt in doubt is
	 * settled by a later call on the writer, maybe from another thread.
	 */
	void (*settled)(void *context, enum ck_outcome outcome);
	void *context;
};

/* One commit at a time. True once it is durable. After a store's error it may yet land. */
bool ck_writer_commit(ck_writer *writer, const struct ck_proposal *proposal, GError **error);
/* Finds out what came of an attempt that is in doubt, if there is one. */
bool ck_writer_settle(ck_writer *writer, GError **error);
/* Waits for background commits, and makes sure that `settled` is not called again. */
void ck_writer_disown(ck_writer *writer);
/* For `build`: the bytes of trailers and commit records that the writer has made so far. */
uint64_t ck_writer_overhead(ck_writer *writer);
/* For `build`: ESTALE if something that the claim relies on is gone for good. */
bool ck_claim_check(ck_claim *claim, GError **error);

/* Moves inline packs into the store, writes a base, and trims what is `age` old behind it. */
bool ck_writer_fold(ck_writer *writer, int64_t age, GError **error);
