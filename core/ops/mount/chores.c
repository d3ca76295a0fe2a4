#include "core/ops/mount/chores.h"

#include "core/ops/warm.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#include <sys/resource.h>

#define NICENESS 10
/* Lets a burst of changes, such as the deletion that follows a checkpoint, go first. */
#define DELAY (200 * CK_MILLISECOND)
#define SAVE_INTERVAL (10 * CK_SECOND)
#define PAUSE_AFTER_FAILURE CK_MINUTE

struct ck_chores {
	ck_repo *repo;
	struct ck_chores_options options;
	struct ck_progress progress;
	pthread_t thread;
	int64_t saved_at, paused_until; /* the thread's own */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t woken;
	bool changed;
	GHashTable *sealed; /* directories, to the newest checkpoint in each */
};

static GHashTable *new_paths(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

/* The checkpoints sealed since the last round, or NULL when it is time to stop. */
static GHashTable *await_changes(ck_chores *chores)
{
	CK_LOCK(&chores->lock);
	while (!chores->changed && !chores->progress.cancelled)
		pthread_cond_wait(&chores->woken, &chores->lock);
	if (!chores->changed)
		return NULL;
	if (!chores->progress.cancelled)
		ck_clock_wait(&chores->woken, &chores->lock, DELAY);

	GHashTable *sealed = chores->sealed;
	chores->sealed = new_paths();
	chores->changed = false;
	return sealed;
}

static bool execute(ck_chores *chores, GError **error)
{
	const struct ck_chores_options *options = &chores->options;
	struct ck_compact_report report = {0};

	return !options->execute || !ck_compact_has_work(chores->repo, &options->compact) ||
	       ck_compact(chores->repo, &options->compact, &report, error);
}

/* Executing first lets the plan count what has just left the trash. */
static bool compact(ck_chores *chores, GError **error)
{
	const struct ck_chores_options *options = &chores->options;

	if (!execute(chores, error))
		return false;

	uint64_t seq = ck_log_head(chores->repo->data.log).own_seq;
	if (options->schedule &&
	    !ck_compact_schedule_if_due(chores->repo, options->every, &chores->progress, error))
		return false;
	return seq == ck_log_head(chores->repo->data.log).own_seq || execute(chores, error);
}

static void favour(void *directory, void *checkpoint, void *repo)
{
	ck_warm_favour(repo, checkpoint);
}

static void run_round(ck_chores *chores, GHashTable *sealed)
{
	g_autoptr(GError) error = NULL;
	int64_t now = ck_clock_steady();

	/* After a crash, an offline mount has only the checkpoints that the saved state names. */
	if (g_hash_table_size(sealed) || now - chores->saved_at >= SAVE_INTERVAL) {
		ck_log_save(chores->repo->data.log);
		chores->saved_at = now;
	}
	g_hash_table_foreach(sealed, favour, chores->repo);
	if (chores->progress.cancelled || now < chores->paused_until || compact(chores, &error) ||
	    chores->progress.cancelled)
		return;
	g_warning("compaction will be tried again later: %s", error->message);
	chores->paused_until = ck_clock_steady() + PAUSE_AFTER_FAILURE;
}

static void *run(void *chores)
{
	setpriority(PRIO_PROCESS, gettid(), NICENESS);
	for (GHashTable *sealed; (sealed = await_changes(chores)); g_hash_table_unref(sealed))
		run_round(chores, sealed);
	return NULL;
}

ck_chores *ck_chores_start(ck_repo *repo, const struct ck_chores_options *options)
{
	ck_chores *chores = g_new(ck_chores, 1);

	*chores = (ck_chores){
		.repo = repo,
		.options = *options,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.woken = PTHREAD_COND_INITIALIZER,
		.sealed = new_paths(),
	};
	chores->options.compact.schedule = false;
	chores->options.compact.execute = true;
	chores->options.compact.progress = &chores->progress;

	int code = pthread_create(&chores->thread, NULL, run, chores);
	if (code != 0)
		g_error("cannot start a thread: %s", g_strerror(code));
	return chores;
}

void ck_chores_free(ck_chores *chores)
{
	pthread_mutex_lock(&chores->lock);
	chores->progress.cancelled = true;
	pthread_cond_signal(&chores->woken);
	pthread_mutex_unlock(&chores->lock);
	pthread_join(chores->thread, NULL);
	g_hash_table_unref(chores->sealed);
	g_free(chores);
}

void ck_chores_note_change(ck_chores *chores, const char *sealed)
{
	CK_LOCK(&chores->lock);
	if (sealed)
		g_hash_table_insert(chores->sealed, ck_path_parent(sealed), g_strdup(sealed));
	if (!chores->changed)
		pthread_cond_signal(&chores->woken);
	chores->changed = true;
}
