#include "core/cache/disk.h"

#include "core/util/clock.h"
#include "core/util/scope.h"

#define THREADS 16

#define PATIENCE (3 * CK_SECOND)
#define LONG_PATIENCE CK_MINUTE

/* A disk rests after this many failures in quick succession. A slow answer counts as one. */
#define STRIKES 3
#define STRIKE_MEMORY (10 * CK_SECOND)
#define SLOW CK_SECOND

#define FIRST_REST (250 * CK_MILLISECOND)
#define LONGEST_REST (30 * CK_SECOND)

struct ck_disk {
	struct ck_layout layout;
	bool patient;
	ck_pool *pool;
	ck_group *group;
	atomic_bool usable;
	atomic_uint generation;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t job_ended;
	unsigned jobs;
	unsigned overdue; /* jobs that nobody waits for any more */
	bool reviving;
	const char *problem;
	uint64_t errors;
	unsigned strikes;
	int64_t struck_at;
	int64_t rest, rest_ends;
};

struct job {
	ck_disk *disk;
	ck_task_fn *run;
	void *task;
	GDestroyNotify discard;
	/* Guarded by the disk's lock: */
	enum {
		POSTED,
		AWAITED,
		OVERDUE,
		ENDED
	} state;
	pthread_cond_t ended;
	GError *failure;
};

/* Needs the lock. */
static void start_rest(ck_disk *disk, const char *problem)
{
	int64_t now = ck_clock_steady();
	bool relapsed = disk->rest && now < disk->rest_ends + LONGEST_REST;

	if (disk->problem && !disk->reviving)
		return;
	if (!relapsed && !disk->problem)
		g_warning("cache directory %s is not in use: %s", disk->layout.directory, problem);
	disk->usable = false;
	disk->problem = g_intern_string(problem);
	disk->rest = relapsed ? MIN(2 * disk->rest, LONGEST_REST) : FIRST_REST;
	disk->rest_ends = now + disk->rest;
}

/* Needs the lock. */
static void strike(ck_disk *disk, const char *problem)
{
	int64_t now = ck_clock_steady();

	disk->strikes = now - disk->struck_at < STRIKE_MEMORY ? disk->strikes + 1 : 1;
	disk->struck_at = now;
	if (disk->strikes >= STRIKES && !disk->patient)
		start_rest(disk, problem);
}

void ck_disk_report(ck_disk *disk, const GError *error)
{
	/* A disk that takes no more writes still serves reads. */
	bool readable = error->code == ENOSPC || error->code == EDQUOT || error->code == EROFS;

	CK_LOCK(&disk->lock);
	disk->errors++;
	if (!readable)
		strike(disk, error->message);
}

static void free_job(struct job *job)
{
	g_clear_error(&job->failure);
	pthread_cond_destroy(&job->ended);
	g_free(job);
}

/* False if nobody waits for the job. */
static bool hand_back(struct job *job)
{
	CK_LOCK(&job->disk->lock);
	if (job->state != AWAITED)
		return false;
	job->state = ENDED;
	pthread_cond_signal(&job->ended);
	return true;
}

static bool run_job(void *data, GError **unused)
{
	struct job *job = data;
	ck_disk *disk = job->disk;
	bool overdue = false;

	if (!job->run(job->task, &job->failure))
		ck_disk_report(disk, job->failure);
	if (!hand_back(job)) {
		overdue = job->state == OVERDUE;
		if (overdue)
			job->discard(job->task);
		free_job(job);
	}

	CK_LOCK(&disk->lock);
	disk->jobs--;
	disk->overdue -= overdue;
	pthread_cond_broadcast(&disk->job_ended);
	return true;
}

static struct job *start_job(ck_disk *disk, ck_task_fn *run, void *task, GDestroyNotify discard)
{
	struct job *job = g_new(struct job, 1);

	*job = (struct job){disk, run, task, discard, .state = discard ? AWAITED : POSTED};
	pthread_cond_init(&job->ended, NULL);
	pthread_mutex_lock(&disk->lock);
	disk->jobs++;
	pthread_mutex_unlock(&disk->lock);
	ck_group_run(disk->group, run_job, job);
	return job;
}

void ck_disk_post(ck_disk *disk, ck_task_fn *run, void *task)
{
	start_job(disk, run, task, NULL);
}

bool ck_disk_wait(ck_disk *disk, pthread_cond_t *condition, pthread_mutex_t *mutex)
{
	unsigned progress = disk->layout.progress;

	return ck_clock_wait(condition, mutex, disk->patient ? LONG_PATIENCE : PATIENCE) ||
	       progress != disk->layout.progress;
}

/* Needs the lock. */
static void give_up(ck_disk *disk)
{
	disk->errors++;
	start_rest(disk, "its disk does not answer");
}

static bool await_job(ck_disk *disk, struct job *job)
{
	int64_t start = ck_clock_steady();
	unsigned progress = disk->layout.progress;

	CK_LOCK(&disk->lock);
	while (job->state != ENDED && ck_disk_wait(disk, &job->ended, &disk->lock))
		continue;
	if (job->state != ENDED) {
		job->state = OVERDUE;
		disk->overdue++;
		give_up(disk);
		return false;
	}
	if (ck_clock_steady() - start > SLOW && progress == disk->layout.progress)
		strike(disk, "its disk is too slow");
	return true;
}

bool ck_disk_call(ck_disk *disk, ck_task_fn *run, void *task, GDestroyNotify discard,
		  GError **error)
{
	if (!disk->usable) {
		discard(task);
		return ck_fail(error, EIO, "%s", ck_disk_problem(disk) ?: "it is not in use");
	}

	struct job *job = start_job(disk, run, task, discard);
	if (!await_job(disk, job))
		return ck_fail(error, ETIMEDOUT, "its disk does not answer");

	bool succeeded = !job->failure || ck_fail_with(error, job->failure);
	if (!succeeded)
		discard(task);
	free_job(job);
	return succeeded;
}

static bool revive(void *data, GError **unused)
{
	ck_disk *disk = data;
	g_autoptr(GError) error = NULL;
	bool prepared = ck_layout_prepare(&disk->layout, &error);

	CK_LOCK(&disk->lock);
	if (prepared) {
		disk->problem = NULL;
		disk->strikes = 0;
		disk->generation++;
		disk->usable = true;
	} else {
		disk->errors++;
		start_rest(disk, error->message);
	}
	disk->reviving = false;
	return true;
}

static bool claim_revival(ck_disk *disk)
{
	CK_LOCK(&disk->lock);
	if (disk->usable || disk->reviving || disk->overdue || ck_clock_steady() < disk->rest_ends)
		return false;
	disk->reviving = true;
	return true;
}

bool ck_disk_is_usable(ck_disk *disk)
{
	if (!disk->usable && claim_revival(disk))
		ck_disk_post(disk, revive, disk);
	return disk->usable;
}

ck_disk *ck_disk_new(const char *directory, const char *repository, bool patient)
{
	ck_disk *disk = g_new0(ck_disk, 1);

	ck_layout_init(&disk->layout, directory, repository);
	disk->patient = patient;
	disk->pool = ck_pool_new(THREADS);
	disk->group = ck_group_new(disk->pool, UINT_MAX);
	pthread_mutex_init(&disk->lock, NULL);
	pthread_cond_init(&disk->job_ended, NULL);
	disk->reviving = true;
	ck_disk_post(disk, revive, disk);
	return disk;
}

bool ck_disk_settle(ck_disk *disk)
{
	CK_LOCK(&disk->lock);
	/* A disk that is known to be sick does not get the full time again. */
	for (bool alive = true; disk->jobs && alive;)
		alive = disk->problem ? ck_clock_wait(&disk->job_ended, &disk->lock, FIRST_REST)
				      : ck_disk_wait(disk, &disk->job_ended, &disk->lock);
	if (disk->jobs)
		give_up(disk);
	return !disk->jobs;
}

void ck_disk_free(ck_disk *disk)
{
	ck_group_free(disk->group);
	ck_pool_free(disk->pool);
	ck_layout_destroy(&disk->layout);
	g_free(disk);
}

struct ck_layout *ck_disk_layout(ck_disk *disk)
{
	return &disk->layout;
}

unsigned ck_disk_generation(const ck_disk *disk)
{
	return disk->generation;
}

const char *ck_disk_problem(ck_disk *disk)
{
	CK_LOCK(&disk->lock);
	return disk->problem;
}

uint64_t ck_disk_errors(ck_disk *disk)
{
	CK_LOCK(&disk->lock);
	return disk->errors;
}
