/* Compaction: plans, their execution, and deleting what they retired. Safe at any time. */
#pragma once
#include "core/ops/progress.h"
#include "core/ops/repo.h"

struct ck_compact_options {
	bool schedule; /* make a plan if none is pending */
	bool execute;
	bool dry_run;
	bool newest_first;
	unsigned tasks;		 /* pieces of a group rewritten at once; 0 decides by cores */
	uint64_t max_memory;	 /* for marks; more spills to the local database */
	int64_t keep_deleted;	 /* the trash; nanoseconds, as are the next two */
	int64_t grace;		 /* before a retired object is deleted */
	int64_t keep_unfinished; /* holds, orphans and temporary files */
	struct ck_progress *progress;
};

struct ck_compact_report {
	uint64_t plans_scheduled, plans_executed;
	uint64_t packs_read, bytes_read;
	uint64_t packs_written, bytes_written;
	uint64_t packs_retired, bytes_retired;
	uint64_t objects_deleted, bytes_deleted;
	uint64_t bytes_in_grace; /* retired, and deleted by a later run */
	uint64_t trash_expired, holds_expired;
};

/* Stored bytes, by why they are kept. */
struct ck_space {
	uint64_t live;
	uint64_t trash; /* reached only from there */
	uint64_t held;	/* by unfinished writes */
	uint64_t dead;	/* awaits compaction */
	uint64_t retired;
	uint64_t packs;
};

struct ck_compact_options ck_compact_defaults(void);
/* A dry run reports what the plan would read, write and retire. */
bool ck_compact(ck_repo *repo, const struct ck_compact_options *options,
		struct ck_compact_report *report, GError **error);

/*
 * What a writer does after its checkpoints: schedules a plan if `every` were sealed, or much was
 * deleted, since the last look, if looking takes a small share of writers' time, and if the plan
 * gains enough. Sends no request, and returns at once, when nothing is due.
 */
bool ck_compact_schedule_if_due(ck_repo *repo, unsigned every, struct ck_progress *progress,
				GError **error);
/* Whether a plan is pending, or something in the trash or retired has had its time. */
bool ck_compact_has_work(ck_repo *repo, const struct ck_compact_options *options);

struct ck_plan_status {
	uint64_t id; /* the number of the commit that scheduled it */
	int64_t scheduled_at;
	int64_t finished_at; /* 0 while it is pending */
	uint64_t groups, groups_done;
	uint64_t packs, bytes;
	uint64_t gain; /* expected, in bytes */
};

/* Pending plans and the last few finished ones, oldest first, as struct ck_plan_status. */
GArray *ck_compact_plans(ck_repo *repo);
/* Walks every tree. */
bool ck_space_measure(ck_repo *repo, struct ck_space *space, GError **error);
/* The bytes of all packs. Sends no request. */
uint64_t ck_space_used(ck_repo *repo);
