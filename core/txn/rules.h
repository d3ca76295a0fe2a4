/* What each change does to a draft, and when it may not. */
#pragma once
#include "core/tree/draft.h"
#include "core/txn/change.h"

/* A change, with what must come out the same each time that it is executed. */
struct ck_order {
	struct ck_change change;
	int64_t time;
	uint64_t nonce;
	/* Of the checkpoint that a deletion was accepted in: it must not touch a successor. */
	struct ck_seal expected;
};

struct ck_execution {
	ck_draft *draft;
	int64_t now;
	bool first; /* the order is being accepted, and its caller has yet to be told anything */
	uint64_t charge; /* bytes uploaded for it */

	/* Results, added up over the orders of a draft. */
	struct ck_activity activity;
	bool spoiled; /* an order failed, but turned a checkpoint partial */
};

/* A change that fails leaves the draft as it was, unless it sets `spoiled`. */
bool ck_rules_execute(struct ck_execution *execution, struct ck_order *order, GError **error);
