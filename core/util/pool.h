/* Worker threads, and groups of tasks that are awaited together. */
#pragma once
#include "core/util/error.h"

typedef struct ck_pool ck_pool;
typedef struct ck_group ck_group;

typedef bool ck_task_fn(void *task, GError **error);

/*
 * Threads start on demand. A pool of no threads is NULL: it runs each task in the thread that
 * submits it. A task must not wait for a later task of its own pool.
 */
ck_pool *ck_pool_new(unsigned threads);
/* Waits for every task. */
void ck_pool_free(ck_pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_pool, ck_pool_free)

/* At most `limit` tasks are queued or running at once, which is what bounds memory. */
ck_group *ck_group_new(ck_pool *pool, unsigned limit);
/* Waits while the group is full. The task runs even if an earlier one failed. Thread-safe. */
void ck_group_run(ck_group *group, ck_task_fn *run, void *task);
/* False, with the first failure, once any task has failed. Does not wait. */
bool ck_group_check(ck_group *group, GError **error);
/* Waits for every task, then checks. */
bool ck_group_wait(ck_group *group, GError **error);
/* Waits too. */
void ck_group_free(ck_group *group);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_group, ck_group_free)

/* Runs a task for each of `count` items at once, the first in this thread, and waits for all. */
bool ck_pool_map(ck_pool *pool, ck_task_fn *run, void *items, size_t item_size, size_t count,
		 GError **error);
