#include "core/util/pool.h"

#include "core/util/scope.h"

struct ck_pool {
	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t queued;
	GQueue jobs;
	GArray *threads;
	unsigned most_threads;
	unsigned idle_threads;
	bool closing;
};

struct ck_group {
	ck_pool *pool;
	unsigned limit;
	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t finished;
	unsigned active;
	GError *failure;
};

struct job {
	GList link;
	ck_group *group;
	ck_task_fn *run;
	void *task;
};

static void run_task(ck_group *group, ck_task_fn *run, void *task)
{
	g_autoptr(GError) error = NULL;
	bool succeeded = run(task, &error);

	CK_LOCK(&group->lock);
	if (!succeeded && !group->failure)
		group->failure = g_steal_pointer(&error);
	group->active--;
	pthread_cond_broadcast(&group->finished);
}

static struct job *next_job(ck_pool *pool)
{
	CK_LOCK(&pool->lock);
	pool->idle_threads++;
	while (!pool->jobs.length && !pool->closing)
		pthread_cond_wait(&pool->queued, &pool->lock);
	pool->idle_threads--;
	return pool->jobs.length ? g_queue_pop_head_link(&pool->jobs)->data : NULL;
}

static void *work(void *pool)
{
	for (struct job *job; (job = next_job(pool)); g_free(job))
		run_task(job->group, job->run, job->task);
	return NULL;
}

/*
 * GThreadPool starts its threads from one spawner and trades them between pools. Ours inherit the
 * priority and signal mask of the code that uses them, and ThreadSanitizer sees the hand-over.
 */
static void submit(ck_pool *pool, struct job *job)
{
	CK_LOCK(&pool->lock);
	g_queue_push_tail_link(&pool->jobs, &job->link);
	pthread_cond_signal(&pool->queued);
	if (pool->jobs.length <= pool->idle_threads || pool->threads->len == pool->most_threads)
		return;

	pthread_t thread;
	int code = pthread_create(&thread, NULL, work, pool);
	if (code == 0)
		g_array_append_val(pool->threads, thread);
	else if (!pool->threads->len)
		g_error("cannot start a thread: %s", g_strerror(code));
}

ck_pool *ck_pool_new(unsigned threads)
{
	if (!threads)
		return NULL;

	ck_pool *pool = g_new0(ck_pool, 1);
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->queued, NULL);
	pool->threads = g_array_new(false, false, sizeof(pthread_t));
	pool->most_threads = threads;
	return pool;
}

void ck_pool_free(ck_pool *pool)
{
	if (!pool)
		return;

	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pool->most_threads = pool->threads->len;
	pthread_cond_broadcast(&pool->queued);
	pthread_mutex_unlock(&pool->lock);
	for (unsigned i = 0; i < pool->threads->len; i++)
		pthread_join(g_array_index(pool->threads, pthread_t, i), NULL);
	g_array_unref(pool->threads);
	g_free(pool);
}

ck_group *ck_group_new(ck_pool *pool, unsigned limit)
{
	ck_group *group = g_new0(ck_group, 1);

	group->pool = pool;
	group->limit = pool ? MAX(limit, 1) : UINT_MAX;
	pthread_mutex_init(&group->lock, NULL);
	pthread_cond_init(&group->finished, NULL);
	return group;
}

static void take_place(ck_group *group)
{
	CK_LOCK(&group->lock);
	while (group->active >= group->limit)
		pthread_cond_wait(&group->finished, &group->lock);
	group->active++;
}

void ck_group_run(ck_group *group, ck_task_fn *run, void *task)
{
	take_place(group);
	if (!group->pool) {
		run_task(group, run, task);
		return;
	}

	struct job *job = g_new(struct job, 1);
	*job = (struct job){.link.data = job, .group = group, .run = run, .task = task};
	submit(group->pool, job);
}

bool ck_group_check(ck_group *group, GError **error)
{
	CK_LOCK(&group->lock);
	return !group->failure || ck_fail_with(error, group->failure);
}

bool ck_group_wait(ck_group *group, GError **error)
{
	CK_LOCK(&group->lock);
	while (group->active)
		pthread_cond_wait(&group->finished, &group->lock);
	return !group->failure || ck_fail_with(error, group->failure);
}

void ck_group_free(ck_group *group)
{
	if (!group)
		return;

	ck_group_wait(group, NULL);
	g_clear_error(&group->failure);
	g_free(group);
}

bool ck_pool_map(ck_pool *pool, ck_task_fn *run, void *items, size_t item_size, size_t count,
		 GError **error)
{
	g_autoptr(ck_group) group = ck_group_new(pool, UINT_MAX);

	for (size_t i = 1; i < count; i++)
		ck_group_run(group, run, (char *)items + i * item_size);
	return (!count || run(items, error)) && ck_group_wait(group, error);
}
