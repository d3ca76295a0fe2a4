/*
 * Stands between callers and a disk that may fail or hang. Whatever can block runs on the disk's
 * own threads, and callers wait for a bounded time. A disk that misses a deadline or keeps failing
 * rests, for longer each time, and is then tried again. Thread-safe.
 */
#pragma once
#include "core/cache/layout.h"
#include "core/util/pool.h"

#include <pthread.h>

typedef struct ck_disk ck_disk;

/* Starts preparing the directory. A patient disk gets far longer, and no rest after errors. */
ck_disk *ck_disk_new(const char *directory, const char *repository, bool patient);
/* Waits for every task. False if some hang: what they use, the disk included, must not be freed. */
bool ck_disk_settle(ck_disk *disk);
void ck_disk_free(ck_disk *disk);

struct ck_layout *ck_disk_layout(ck_disk *disk);
/* Never blocks. Starts another try if a rest is over. */
bool ck_disk_is_usable(ck_disk *disk);
/* Changes whenever the disk comes back, perhaps as another filesystem. */
unsigned ck_disk_generation(const ck_disk *disk);
/* Why the disk is not usable, or NULL. The text is never freed. */
const char *ck_disk_problem(ck_disk *disk);
uint64_t ck_disk_errors(ck_disk *disk);

/* Runs a task in the background. */
void ck_disk_post(ck_disk *disk, ck_task_fn *run, void *task);
/*
 * Runs a task and waits. If it fails or takes too long it stops being the caller's, and goes to
 * `discard` once it has ended. So it must not point to anything of the caller's.
 */
bool ck_disk_call(ck_disk *disk, ck_task_fn *run, void *task, GDestroyNotify discard,
		  GError **error);
/* Waits on a condition that one of the disk's tasks signals. False if that takes too long. */
bool ck_disk_wait(ck_disk *disk, pthread_cond_t *condition, pthread_mutex_t *mutex);
/* Counts a failure against the disk. Those of tasks are counted already. */
void ck_disk_report(ck_disk *disk, const GError *error);
