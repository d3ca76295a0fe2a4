/* Fails store call 1, 2, 3 and so on of each operation, in each way, and looks at what is left. */
#include "core/ops/save.h"
#include "tests/sim/fixture.h"

#include <glib/gstdio.h>

#define KEPT 3
#define NEW_VERSION 7

struct failure {
	const char *name;
	enum fate fate;
	bool lasts;   /* every later call is dropped, until the operation has ended */
	bool retried; /* by the store's own retries, which must hide it */
};

struct operation {
	const char *name;
	bool (*run)(ck_repo *repo, GError **error);
	/* Whether it has taken effect, which must be wholly or not at all. */
	bool (*is_done)(ck_repo *repo);
};

struct sweep {
	const struct operation *operation;
	const struct failure *failure;
	unsigned calls, victim; /* the first call is 1; 0 spares all */
};

static char *source;

static enum fate decide(void *context, enum verb verb, const char *name)
{
	struct sweep *sweep = context;

	if (!sweep->victim || ++sweep->calls < sweep->victim)
		return DELIVERED;
	if (sweep->calls == sweep->victim)
		return sweep->failure->fate;
	return sweep->failure->lasts ? DROPPED : DELIVERED;
}

static int64_t delay(void *context, enum fate fate)
{
	return fate == LATE ? (int64_t)world_below(50 * CK_MILLISECOND) : CK_MILLISECOND;
}

static bool holds(ck_repo *repo, const char *path, uint8_t version)
{
	struct menu menu = menu_of(version);
	g_autoptr(ck_entry) entry = ck_txn_find(repo->txn, path, NULL);

	if (!entry)
		return false;
	g_assert_cmpint(entry->directory.seal.state, ==, CK_SEALED);
	MUST(menu_compare(repo, entry, &menu, &error));
	return true;
}

static bool save(ck_repo *repo, GError **error)
{
	return ck_save(repo, &(struct ck_save_options){.name = "job/new", .path = source},
		       &(struct ck_save_report){0}, error);
}

static bool save_by_rename(ck_repo *repo, GError **error)
{
	struct menu menu = menu_of(NEW_VERSION);

	return menu_save_by_rename(repo, "job/new", &menu, error);
}

static bool is_saved(ck_repo *repo)
{
	return holds(repo, "job/new", NEW_VERSION);
}

static bool forget_old(ck_repo *repo, GError **error)
{
	return forget(repo, "job/old", error);
}

static bool is_forgotten(ck_repo *repo)
{
	g_autoptr(GPtrArray) trash = ck_txn_list_trash(repo->txn, NULL);
	bool is_gone = !holds(repo, "job/old", KEPT);

	g_assert_cmpuint(trash->len, ==, 1 + is_gone);
	return is_gone;
}

static bool compact(ck_repo *repo, GError **error)
{
	return compact_with(repo, compact_at_once(), error);
}

static bool is_compact(ck_repo *repo)
{
	struct ck_space space;

	MUST(ck_space_measure(repo, &space, &error));
	g_assert_true(holds(repo, "job/old", KEPT));
	return !space.trash && !space.retired && space.dead < space.live / 10;
}

/* Deltas, a base, inline packs, and a deleted checkpoint that the others rest on. */
static bucket *prepare(void)
{
	bucket *store = repository_new(NULL);
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	static const char *const names[] = {"job/0", "job/1", "job/2", "job/old"};
	struct menu first = {2, {menu_of(VERSIONS - 1).files[0], {2, {{3, 0}, {4, 0}}}}};

	MUST(menu_save(repo, "job/deleted", &first, &error));
	for (size_t version = 0; version <= KEPT; version++) {
		struct menu menu = menu_of(version);

		MUST(menu_save(repo, names[version], &menu, &error));
		if (version == 1)
			MUST(compact(repo, &error));
	}
	MUST(forget(repo, "job/deleted", &error));
	ck_clock_sleep(CK_MINUTE);
	return store;
}

/* Returns whether the operation has taken effect. */
static bool inspect(bucket *store, const struct operation *operation)
{
	g_autoptr(ck_repo) repo = host_new(store, NULL);

	MUST(repository_verify(repo, &error));
	for (uint8_t version = 0; version < KEPT; version++) {
		g_autofree char *path = g_strdup_printf("job/%d", version);

		g_assert_true(holds(repo, path, version));
	}
	return operation->is_done(repo);
}

/* A commit in doubt lands when its process next writes, so a rerun there may find it done. */
static void rerun(ck_repo *repo, const struct operation *operation)
{
	g_autoptr(ck_ticket) barrier = ck_txn_barrier(repo->txn);

	MUST(ck_ticket_wait(barrier, -1, &error));
	MUST(ck_log_refresh(repo->data.log, 0, &error));
	if (!operation->is_done(repo))
		MUST(operation->run(repo, &error));
}

/* False once the operation ends before the victim's turn. */
static bool strike(const bucket *start, struct sweep sweep, unsigned victim, bool restarts)
{
	g_autoptr(bucket) store = bucket_copy(start);
	struct ck_repo_options options = {
		.fold_every = 2, .store.retry_time = sweep.failure->retried ? CK_MINUTE : 0};
	g_autoptr(ck_repo) repo = ck_repo_open_on(
		bucket_connect(store, &(struct link){decide, delay, &sweep}), &options, NULL);
	g_autoptr(GError) error = NULL;

	world_trace("failing call %u", victim);
	sweep.victim = victim;
	bool acknowledged = sweep.operation->run(repo, &error);
	sweep.victim = 0;
	world_join_all();
	if (!acknowledged && (sweep.failure->retried || !ck_error_is(error, EHOSTUNREACH)))
		world_fail("call %u: %s", victim, error->message);
	g_assert_true(inspect(store, sweep.operation) || !acknowledged);

	if (restarts) {
		ck_repo_free(repo);
		repo = host_new(store, NULL);
	}
	rerun(repo, sweep.operation);
	g_assert_true(inspect(store, sweep.operation));
	return sweep.calls >= victim;
}

static void test_sweep(const void *operation)
{
	static const struct failure failures[] = {
		{"dropped", DROPPED, false, false},
		{"dropped from then on", DROPPED, true, false},
		{"reply lost", REPLY_LOST, false, false},
		{"reply lost, then dropped", REPLY_LOST, true, false},
		{"reply lost and retried", REPLY_LOST, false, true},
		{"late", LATE, false, false},
		{"late and retried", LATE, false, true},
	};

	world_reset(0);
	g_autoptr(bucket) start = prepare();
	for (size_t i = 0; i < G_N_ELEMENTS(failures); i++) {
		struct sweep sweep = {.operation = operation, .failure = &failures[i]};
		unsigned victim = 1;

		while (strike(start, sweep, victim, false) && strike(start, sweep, victim, true))
			victim++;
		g_test_message("%s: %u calls", failures[i].name, victim - 1);
		g_assert_cmpuint(victim, >, 3);
	}
}

static char *source_file(size_t number)
{
	return g_strdup_printf("%s/%zu", source, number);
}

int main(int argc, char **argv)
{
	static const struct operation operations[] = {
		{"/sweep/save", save, is_saved},
		{"/sweep/sealing-rename", save_by_rename, is_saved},
		{"/sweep/forget", forget_old, is_forgotten},
		{"/sweep/compact", compact, is_compact},
	};
	struct menu menu = menu_of(NEW_VERSION);

	fixture_init(&argc, &argv);
	MUST((source = g_dir_make_tmp("ckptfs-sweep-XXXXXX", &error)));
	for (size_t i = 0; i < menu.count; i++) {
		g_autofree char *path = source_file(i);
		g_autoptr(GBytes) bytes = recipe_bytes(&menu.files[i]);

		MUST(g_file_set_contents(path, g_bytes_get_data(bytes, NULL),
					 (ssize_t)g_bytes_get_size(bytes), &error));
	}
	for (size_t i = 0; i < G_N_ELEMENTS(operations); i++)
		g_test_add_data_func(operations[i].name, &operations[i], test_sweep);

	int status = g_test_run();
	for (size_t i = 0; i < menu.count; i++) {
		g_autofree char *path = source_file(i);

		g_unlink(path);
	}
	g_rmdir(source);
	g_free(source);
	return status;
}
