/*
 * What a mount does in the background, at low priority, after its own changes and at no other
 * time: an idle mount sends no request. Thread-safe.
 */
#pragma once
#include "core/ops/compact.h"

typedef struct ck_chores ck_chores;

struct ck_chores_options {
	bool schedule, execute; /* compactions */
	unsigned every;		/* checkpoints */
	struct ck_compact_options compact;
};

ck_chores *ck_chores_start(ck_repo *repo, const struct ck_chores_options *options);
/* Interrupts a compaction that is under way. */
void ck_chores_free(ck_chores *chores);
/* `sealed` is NULL, or the path of a checkpoint that the change has committed. */
void ck_chores_note_change(ck_chores *chores, const char *sealed);
