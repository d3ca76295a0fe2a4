/* Deciding what is worth rewriting. Nothing here bears on safety. */
#pragma once
#include "core/ops/upkeep/survey.h"

/* How little gain is still worth the traffic. */
struct ck_appetite {
	unsigned dead_percent;	/* of a pack */
	unsigned bases_percent; /* saved by dropping bases, of the bytes that this takes to write */
	unsigned small_packs;	/* of one kind, before they are merged */
	bool takes_inline;
};

/* For a writer, whose traffic competes with its job, and for someone who asked. */
extern const struct ck_appetite ck_appetite_modest, ck_appetite_thorough;

/* Leaves out packs that are held or in a pending plan. NULL if nothing is worth doing. */
struct ck_plan *ck_plan_make(ck_repo *repo, ck_survey *survey, const struct ck_appetite *appetite);
/* Whether a plan stores this copy, a delta, whole. */
bool ck_plan_flattens(const struct ck_plan *plan, ck_survey *survey, ck_resolver *resolver,
		      const struct ck_chunk *copy);
