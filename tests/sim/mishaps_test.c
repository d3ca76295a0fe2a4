/* Stores that lose, regain or hide objects, and compactions that meet each other. */
#include "core/data/commit.h"
#include "core/ops/upkeep/survey.h"
#include "tests/sim/fixture.h"

/* Stops one host at a request, for as long as another takes to do something. */
struct trap {
	enum verb verb;
	const char *prefix;
	unsigned skipped;
	enum fate (*spring)(bucket *store);
	bucket *store;
};

static enum fate check_trap(void *context, enum verb verb, const char *name)
{
	struct trap *trap = context;

	if (!trap->spring || verb != trap->verb || !g_str_has_prefix(name, trap->prefix) ||
	    trap->skipped--)
		return DELIVERED;

	enum fate (*spring)(bucket * store) = trap->spring;
	trap->spring = NULL;
	return spring(trap->store);
}

/* The trap is set once the repository is open. */
static ck_repo *trapped_host(struct trap *room, struct trap trap)
{
	*room = (struct trap){0};

	ck_repo *repo = ck_repo_open_on(
		bucket_connect(trap.store, &(struct link){.decide = check_trap, .context = room}),
		&(struct ck_repo_options){0}, NULL);
	*room = trap;
	return repo;
}

static bool save(ck_repo *repo, uint8_t version, GError **error)
{
	g_autofree char *path = g_strdup_printf("job/%d", version);
	struct menu menu = menu_of(version);

	return menu_save(repo, path, &menu, error);
}

/* A new host must find just these checkpoints, as digits, and all of them whole. */
static void assert_holds(bucket *store, const char *versions)
{
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	g_autoptr(GPtrArray) found = ck_txn_list(repo->txn, "job", "", SIZE_MAX, NULL);

	g_assert_cmpuint(found ? found->len : 0, ==, strlen(versions));
	for (size_t i = 0; found && i < found->len; i++) {
		struct menu menu = menu_of(versions[i] - '0');

		g_assert_cmpint(((ck_entry *)found->pdata[i])->name[0], ==, versions[i]);
		MUST(menu_compare(repo, found->pdata[i], &menu, &error));
	}
	MUST(repository_verify(repo, &error));
}

/* Checkpoints 1 and 2, and 0 in the trash. */
static bucket *history(void)
{
	world_reset(0);

	bucket *store = repository_new(NULL);
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	for (uint8_t version = 0; version < 3; version++)
		MUST(save(repo, version, &error));
	MUST(forget(repo, "job/0", &error));
	ck_clock_sleep(CK_MINUTE);
	return store;
}

static enum fate compact_elsewhere(bucket *store)
{
	g_autoptr(ck_repo) repo = host_new(store, NULL);

	MUST(compact_with(repo, compact_at_once(), &error));
	return DELIVERED;
}

/* Frees every number but the last few. */
static enum fate write_and_trim(bucket *store)
{
	g_autoptr(ck_repo) repo = host_new(store, NULL);

	MUST(save(repo, 4, &error));
	for (int i = 0; i < 3; i++) {
		MUST(ck_writer_fold(repo->writer, 0, &error));
		ck_clock_sleep(CK_MINUTE);
	}
	return DELIVERED;
}

static void assert_none_deleted(const bucket *before, const bucket *after)
{
	g_autoptr(GPtrArray) names = bucket_names(before, "");

	for (size_t i = 0; i < names->len; i++)
		if (!g_tree_lookup(after->objects, names->pdata[i]))
			world_fail("%s was deleted", (char *)names->pdata[i]);
}

static void expect_rollback_warning(void)
{
	g_test_expect_message(G_LOG_DOMAIN, G_LOG_LEVEL_WARNING, "*rolled back*");
}

static void test_rolled_back_under_a_writer(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(bucket) backup = bucket_copy(store);
	g_autoptr(ck_repo) repo = host_new(store, NULL);

	MUST(save(repo, 3, &error));
	bucket_restore(store, backup);
	FAILS_WITH(EIO, save(repo, 4, &error));

	/* The commit that it planted after the gap must be moved away, as the message says. */
	FAILS_WITH(EBADMSG, ck_repo_open_on(bucket_connect(store, NULL),
					    &(struct ck_repo_options){0}, &error));
	bucket_restore(store, backup);
	expect_rollback_warning();
	MUST(ck_log_refresh(repo->data.log, 0, &error));
	g_test_assert_expected_messages();
	MUST(save(repo, 3, &error));
	assert_holds(store, "123");
}

/* Its chunks look stored already, to an index that still has the lost packs. */
static void test_rolled_back_under_an_idle_host(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(bucket) backup = bucket_copy(store);
	g_autoptr(ck_repo) repo = host_new(store, NULL);

	MUST(save(repo, 3, &error));
	MUST(forget(repo, "job/3", &error));
	bucket_restore(store, backup);
	ck_clock_sleep(CK_MINUTE);
	expect_rollback_warning();
	FAILS_WITH(ESTALE, save(repo, 3, &error));
	g_test_assert_expected_messages();
	MUST(save(repo, 3, &error));
	assert_holds(store, "123");
}

static bucket *replacement;

static enum fate replace_store(bucket *store)
{
	bucket_restore(store, replacement);
	return DELIVERED;
}

static void test_rolled_back_under_a_compactor(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(bucket) backup = replacement = bucket_copy(store);
	struct ck_compact_options options = compact_at_once();
	struct trap trap;

	options.grace = CK_HOUR;
	g_autoptr(ck_repo) repo = trapped_host(&trap, (struct trap){0, "", 0, NULL, store});
	MUST(forget(repo, "job/1", &error));
	MUST(forget(repo, "job/2", &error));
	MUST(compact_with(repo, options, &error));
	ck_clock_sleep(2 * CK_HOUR);

	/* After the catch-up that a compaction starts with, and before it vouches for the head. */
	trap = (struct trap){GET, CK_LOG, 2, replace_store, store};
	MUST(compact_with(repo, options, &error));
	g_assert_null(trap.spring);
	assert_none_deleted(backup, store);
	assert_holds(store, "12");
}

static void test_rolled_back_under_a_fold(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(bucket) backup = bucket_copy(store);
	g_autoptr(ck_repo) repo = host_new(store, NULL);

	MUST(save(repo, 3, &error));
	bucket_restore(store, backup);
	MUST(ck_log_write_base(repo->data.log, &error));
	assert_holds(store, "12");
}

static void test_made_anew(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(ck_repo) stranger = host_new(store, NULL);
	g_autoptr(bucket) other = repository_new(NULL);
	g_autoptr(ck_repo) owner = host_new(other, NULL);

	MUST(save(owner, 5, &error));
	bucket_restore(store, other);
	ck_clock_sleep(CK_MINUTE);
	expect_rollback_warning();
	g_assert_false(save(stranger, 3, NULL));
	g_test_assert_expected_messages();
	g_assert_false(compact_with(stranger, compact_at_once(), NULL));
	assert_none_deleted(other, store);
	assert_holds(store, "5");
}

static void test_made_anew_and_empty(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(ck_repo) stranger = host_new(store, NULL);
	g_autoptr(bucket) other = repository_new(NULL);

	bucket_restore(store, other);
	ck_clock_sleep(CK_MINUTE);
	expect_rollback_warning();
	for (int i = 0; i < 3; i++)
		FAILS_WITH(EIO, save(stranger, 3, &error));
	g_test_assert_expected_messages();
	assert_holds(store, "");
}

static void spoil(bucket *store, const char *name, bool remove)
{
	struct ck_span old = ck_span_of(g_tree_lookup(store->objects, name));
	uint8_t *bytes = g_memdup2(old.bytes, old.size);
	g_autoptr(GBytes) spoiled = g_bytes_new_take(bytes, old.size);

	bytes[old.size / 2] ^= 1;
	bucket_put(store, name, spoiled);
	if (remove)
		g_tree_remove(store->objects, name);
}

/* A new host refuses to show an older state; one that saw it all can write a new base. */
static void check_spoiled_log(bucket *store, const char *name, bool remove, const char *versions)
{
	g_autoptr(ck_repo) witness = host_new(store, NULL);

	MUST(repository_verify(witness, &error));
	spoil(store, name, remove);
	FAILS_WITH(EBADMSG, ck_repo_open_on(bucket_connect(store, NULL),
					    &(struct ck_repo_options){0}, &error));
	FAILS_WITH(EBADMSG, repository_verify(witness, &error));
	MUST(ck_writer_fold(witness->writer, 0, &error));
	assert_holds(store, versions);
}

static void test_spoiled_commit(const void *remove)
{
	g_autoptr(bucket) store = history();

	check_spoiled_log(store, ck_log_name(CK_LOG, 2).text, remove, "12");
}

static void test_spoiled_base(const void *remove)
{
	g_autoptr(bucket) store = history();

	write_and_trim(store);
	g_autoptr(GPtrArray) bases = bucket_names(store, CK_BASE);
	g_assert_cmpuint(bases->len, ==, 1);
	check_spoiled_log(store, bases->pdata[0], remove, "124");
}

static void test_no_trim_behind_a_spoiled_base(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(ck_repo) repo = host_new(store, NULL);

	MUST(ck_writer_fold(repo->writer, CK_DAY, &error));
	g_autoptr(GPtrArray) bases = bucket_names(store, CK_BASE);
	spoil(store, bases->pdata[0], false);

	g_autoptr(bucket) before = bucket_copy(store);
	FAILS_WITH(EBADMSG, ck_log_trim(repo->data.log, 0, &error));
	assert_none_deleted(before, store);
}

static void test_sleeper_finds_its_number_free(void)
{
	g_autoptr(bucket) store = history();
	struct trap trap;
	g_autoptr(ck_repo) sleeper =
		trapped_host(&trap, (struct trap){CREATE, CK_LOG, 0, write_and_trim, store});

	MUST(save(sleeper, 3, &error));
	assert_holds(store, "1234");
}

static enum fate lose_reply(bucket *store)
{
	return REPLY_LOST;
}

/* So many others write that the base no longer lists any earlier writer. */
static void crowd_out(bucket *store)
{
	for (int i = 0; i < 300; i++) {
		g_autoptr(ck_repo) other = host_new(store, NULL);

		MUST(ck_writer_fold(other->writer, 0, &error));
		ck_clock_sleep(CK_MINUTE);
	}
}

static void test_outcome_is_forgotten(void)
{
	g_autoptr(bucket) store = history();
	struct trap trap;
	g_autoptr(ck_repo) sleeper =
		trapped_host(&trap, (struct trap){CREATE, CK_LOG, 0, lose_reply, store});
	g_autoptr(ck_entry) file = ck_entry_new("", S_IFREG);
	struct ck_change change = {
		.kind = CK_CREATE, .flags = CK_EXCLUSIVE, .path = "once", .entry = file};

	FAILS_WITH(EHOSTUNREACH, ck_txn_apply(sleeper->txn, &change, &error));
	g_autoptr(ck_repo) other = host_new(store, NULL);
	MUST(ck_txn_apply(other->txn, &(struct ck_change){.kind = CK_UNLINK, .path = "once"},
			  &error));
	crowd_out(store);

	/* Asked directly, since the writer would keep an answer that nobody awaits to itself. */
	g_autoptr(ck_repo) stale = trapped_host(&trap, (struct trap){.store = store});
	struct ck_head old = {.seq = 5};
	g_autoptr(ck_commit) commit = ck_commit_new();
	ck_log_begin(stale->data.log, &old, commit);
	g_autoptr(GBytes) object = ck_commit_seal(&stale->data.identity, commit);
	g_assert_cmpint(ck_log_append(stale->data.log, commit, object, NULL), ==, CK_UNKNOWABLE);

	MUST(save(sleeper, 3, &error));
	FAILS_WITH(ENOENT, ck_txn_find(sleeper->txn, "once", &error));
	assert_holds(store, "123");
}

/* Its commit won, unknown to it, and the packs that it added have been deleted since. */
static void test_sleeper_keeps_deleted_packs(void)
{
	g_autoptr(bucket) store = history();
	struct trap trap;
	g_autoptr(ck_repo) sleeper =
		trapped_host(&trap, (struct trap){CREATE, CK_LOG, 0, lose_reply, store});
	struct ck_compact_options options = compact_at_once();

	g_autoptr(ck_repo) other = host_new(store, NULL);
	MUST(forget(other, "job/1", &error));
	MUST(forget(other, "job/2", &error));
	options.keep_unfinished = CK_DAY;
	MUST(compact_with(other, options, &error));

	MUST(ck_log_recheck(sleeper->data.log, &error));
	FAILS_WITH(EHOSTUNREACH, save(sleeper, 3, &error));
	MUST(ck_log_recheck(other->data.log, &error));
	MUST(forget(other, "job/3", &error));
	MUST(compact_with(other, options, &error));
	crowd_out(store);

	MUST(ck_writer_commit(sleeper->writer, &(struct ck_proposal){0}, &error));
	assert_holds(store, "");
}

/* It has followed the log past their deletion, but its outbox still has them, awaiting the answer.
 */
static void test_doubtful_packs_are_not_relied_on(void)
{
	world_reset(0);

	g_autoptr(bucket) store = repository_new(NULL);
	struct trap trap;
	g_autoptr(ck_repo) sleeper =
		trapped_host(&trap, (struct trap){CREATE, CK_LOG, 0, lose_reply, store});
	FAILS_WITH(EHOSTUNREACH, save(sleeper, 3, &error));

	g_autoptr(ck_repo) other = host_new(store, NULL);
	MUST(forget(other, "job/3", &error));
	MUST(compact_with(other, compact_at_once(), &error));
	MUST(ck_log_recheck(sleeper->data.log, &error));

	/* With no cache to store them again from, it is told to start over. */
	FAILS_WITH(ESTALE, save(sleeper, 3, &error));
	MUST(save(sleeper, 3, &error));
	assert_holds(store, "3");
}

/* The second runs from start to end at each of the first one's changes to the store. */
static void test_two_compactors(void)
{
	static const enum verb verbs[] = {GET, PUT, CREATE, DELETE};

	for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++) {
		struct trap trap = {0};

		for (unsigned skipped = 0; !trap.spring; skipped++) {
			g_autoptr(bucket) store = history();
			g_autoptr(ck_repo) repo =
				trapped_host(&trap, (struct trap){verbs[i], "", skipped,
								  compact_elsewhere, store});

			MUST(compact_with(repo, compact_at_once(), &error));
			g_assert_true(skipped || !trap.spring);
			assert_holds(store, "12");
		}
	}
}

/* A host that starts from a base has yet to read the inline packs of the commits before it. */
static void test_inline_packs_are_trimmed_under_a_survey(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(ck_repo) writer = host_new(store, NULL);

	MUST(ck_writer_fold(writer->writer, 0, &error));
	MUST(save(writer, 3, &error));
	MUST(save(writer, 4, &error));
	MUST(ck_log_write_base(writer->data.log, &error));
	ck_clock_sleep(CK_MINUTE);

	g_autoptr(ck_repo) repo = host_new(store, NULL);
	g_autoptr(ck_survey) survey = ck_survey_new(repo, CK_MIB, NULL);
	MUST(ck_writer_fold(writer->writer, 0, &error));

	/* It must meet the fold as a commit, as when another of its threads is reading the tail. */
	g_autoptr(GPtrArray) bases = bucket_names(store, CK_BASE);
	g_tree_remove(store->objects, bases->pdata[0]);
	MUST(ck_survey_update(survey, &error));
}

static void test_finished_plan(void)
{
	g_autoptr(bucket) store = history();
	struct ck_compact_options options = compact_at_once();
	struct ck_compact_report report;
	struct trap trap;

	options.execute = false;
	g_autoptr(ck_repo) planner = host_new(store, NULL);
	MUST(ck_compact(planner, &options, &report, &error));
	g_assert_cmpuint(report.plans_scheduled, ==, 1);

	/* It has seen the plan pending, and is about to commit its first step. */
	g_autoptr(ck_repo) late =
		trapped_host(&trap, (struct trap){CREATE, CK_LOG, 0, compact_elsewhere, store});
	options = compact_at_once();
	options.schedule = false;
	options.keep_deleted = CK_DAY;
	MUST(ck_compact(late, &options, &report, &error));
	g_assert_cmpuint(report.packs_retired, ==, 0);

	MUST(ck_compact(planner, &options, &report, &error));
	g_assert_cmpuint(report.plans_executed + report.packs_written + report.packs_retired, ==,
			 0);
	assert_holds(store, "12");
}

static void test_strays_stay(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(bucket) strays = repository_new(NULL);
	g_autoptr(ck_repo) neighbour = host_new(strays, NULL);
	g_autoptr(GBytes) junk = g_bytes_new_static("junk", 4);
	static const char *const names[] = {"notes.txt",  "log/README",	   "log/1",
					    "base/0.bak", "packs/00/junk", "packs/archive.tar"};

	MUST(save(neighbour, 5, &error));
	g_autoptr(GPtrArray) packs = bucket_names(strays, CK_PACKS);
	g_assert_cmpuint(packs->len, >, 0);
	g_tree_remove_all(strays->objects);
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		g_ptr_array_add(packs, g_strdup(names[i]));
	for (size_t i = 0; i < packs->len; i++) {
		bucket_put(strays, packs->pdata[i], junk);
		bucket_put(store, packs->pdata[i], junk);
	}
	for (int i = 0; i < 2; i++) {
		compact_elsewhere(store);
		ck_clock_sleep(CK_MINUTE);
	}
	assert_none_deleted(strays, store);
	assert_holds(store, "12");
}

static enum fate refuse(bucket *store)
{
	return REFUSED;
}

/* The listing breaks off after its first page. */
static void test_incomplete_listing(void)
{
	g_autoptr(bucket) store = history();
	struct trap trap;
	g_autoptr(ck_repo) repo =
		trapped_host(&trap, (struct trap){LIST, "log/", 0, refuse, store});

	for (int i = 0; i < 20; i++)
		MUST(ck_writer_commit(repo->writer, &(struct ck_proposal){0}, &error));

	g_autoptr(bucket) before = bucket_copy(store);
	FAILS_WITH(EHOSTUNREACH, compact_with(repo, compact_at_once(), &error));
	assert_none_deleted(before, store);
	g_assert_cmpint(g_tree_nnodes(store->objects), ==, g_tree_nnodes(before->objects));
}

static void test_orphans_are_sought_with_a_plan(void)
{
	g_autoptr(bucket) store = history();
	struct ck_compact_options options = compact_at_once();
	struct ck_compact_report report;
	struct trap trap;
	g_autoptr(ck_repo) repo =
		trapped_host(&trap, (struct trap){LIST, CK_PACKS, 0, refuse, store});

	options.schedule = false;
	MUST(ck_compact(repo, &options, &report, &error));
	g_assert_cmpuint(report.trash_expired, ==, 1);
	g_assert_nonnull(trap.spring);

	MUST(compact_with(repo, (struct ck_compact_options){.schedule = true}, &error));
	FAILS_WITH(EHOSTUNREACH, compact_with(repo, options, &error));
}

static void test_missing_pack_stops_compaction(void)
{
	g_autoptr(bucket) store = history();
	g_autoptr(GPtrArray) packs = bucket_names(store, CK_PACKS);

	spoil(store, packs->pdata[0], true);
	g_autoptr(bucket) before = bucket_copy(store);
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	FAILS_WITH(EBADMSG, compact_with(repo, compact_at_once(), &error));
	assert_none_deleted(before, store);
}

int main(int argc, char **argv)
{
	fixture_init(&argc, &argv);
	g_test_add_func("/mishaps/rolled-back/writer", test_rolled_back_under_a_writer);
	g_test_add_func("/mishaps/rolled-back/idle-host", test_rolled_back_under_an_idle_host);
	g_test_add_func("/mishaps/rolled-back/compactor", test_rolled_back_under_a_compactor);
	g_test_add_func("/mishaps/rolled-back/fold", test_rolled_back_under_a_fold);
	g_test_add_func("/mishaps/made-anew/in-use", test_made_anew);
	g_test_add_func("/mishaps/made-anew/empty", test_made_anew_and_empty);
	g_test_add_data_func("/mishaps/commit/damaged", NULL, test_spoiled_commit);
	g_test_add_data_func("/mishaps/commit/missing", "", test_spoiled_commit);
	g_test_add_data_func("/mishaps/base/damaged", NULL, test_spoiled_base);
	g_test_add_data_func("/mishaps/base/missing", "", test_spoiled_base);
	g_test_add_func("/mishaps/base/no-trim", test_no_trim_behind_a_spoiled_base);
	g_test_add_func("/mishaps/sleeper/free-number", test_sleeper_finds_its_number_free);
	g_test_add_func("/mishaps/sleeper/forgotten", test_outcome_is_forgotten);
	g_test_add_func("/mishaps/sleeper/deleted-packs", test_sleeper_keeps_deleted_packs);
	g_test_add_func("/mishaps/sleeper/doubtful-packs", test_doubtful_packs_are_not_relied_on);
	g_test_add_func("/mishaps/compact/twice-at-once", test_two_compactors);
	g_test_add_func("/mishaps/compact/trimmed-log",
			test_inline_packs_are_trimmed_under_a_survey);
	g_test_add_func("/mishaps/compact/finished-plan", test_finished_plan);
	g_test_add_func("/mishaps/compact/strays", test_strays_stay);
	g_test_add_func("/mishaps/compact/incomplete-listing", test_incomplete_listing);
	g_test_add_func("/mishaps/compact/orphan-search", test_orphans_are_sought_with_a_plan);
	g_test_add_func("/mishaps/compact/missing-pack", test_missing_pack_stops_compaction);
	return g_test_run();
}
