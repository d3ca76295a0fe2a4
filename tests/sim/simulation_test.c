/*
 * Hosts write, read, compact and fold one repository at once, over links that pause, fail and die.
 * Everything follows from the seed: `SIM_TRACE=1 test-simulation SEED 1` tells one run's story.
 */
#include "tests/sim/simulation.h"

#define DEEDS_PER_LIFE 8
#define WRITER_DEEDS 10
#define OTHER_DEEDS 5

struct host {
	struct simulation *simulation;
	struct ck_repo_options options;
	unsigned deeds_left[ROLES];
};

struct worker {
	struct host *host;
	struct process *process;
	enum role role;
};

static uint64_t first_seed = 1, seed_count = 1000;

/* As likely to be a second as to be an hour. */
static int64_t any_time_up_to(int64_t most)
{
	return (int64_t)world_below(MAX(most >> world_below(18), 4 * CK_SECOND));
}

static int64_t delay(void *context, enum fate fate)
{
	const struct simulation *simulation = ((struct process *)context)->simulation;

	if (fate == LATE || world_one_in(simulation->pause_rate))
		return any_time_up_to(simulation->longest_pause);
	return 1 + (int64_t)world_below(20 * CK_MILLISECOND);
}

static enum fate decide(void *context, enum verb verb, const char *name)
{
	struct process *process = context;
	const struct simulation *simulation = process->simulation;
	/* Reads are many, and changes are where the danger lies. */
	unsigned rarity = verb == GET || verb == LIST ? 8 : 1;

	if (process->crashed)
		return REFUSED;
	if (ck_clock_steady() < process->cut_off_until)
		return DROPPED;
	process->crashed = world_one_in((uint64_t)simulation->crash_rate * rarity);
	if (!process->crashed && !world_one_in((uint64_t)simulation->fault_rate * rarity))
		return DELIVERED;
	if (world_one_in(3))
		process->cut_off_until = ck_clock_steady() + (int64_t)world_below(3 * CK_SECOND);
	return (enum fate[]){DROPPED, REPLY_LOST, LATE}[world_below(3)];
}

/* Later saves could store a lost chunk again, so the store is also checked in mid-run. */
static void audit(void *context)
{
	struct simulation *simulation = context;

	if (!world_one_in(24))
		return;

	unsigned preemption = world_preempt(0);
	g_autoptr(ck_repo) repo = host_new(simulation->store, &simulation->options);
	MUST(repository_verify(repo, &error));
	g_clear_pointer(&repo, ck_repo_free);
	world_preempt(preemption);
}

static void *work(void *context)
{
	struct worker *worker = context;
	unsigned *left = &worker->host->deeds_left[worker->role];

	for (unsigned i = 0; i < DEEDS_PER_LIFE && *left && !worker->process->crashed; i++) {
		--*left;
		act(worker->process, worker->role);
	}
	return NULL;
}

static void reject(const struct ck_change *change, const GError *error, void *context)
{
	if (!is_outage(error))
		world_fail("the posted change to %s was rejected: %s", change->path,
			   error->message);
}

/* Each role is a thread, as in a mount that compacts beside its writers. */
static void live(struct host *host)
{
	struct process process = {host->simulation,
				  .journal = ledger_add_journal(host->simulation)};
	ck_store *store =
		bucket_connect(host->simulation->store, &(struct link){decide, delay, &process});
	g_autoptr(GError) error = NULL;
	g_autoptr(ck_repo) repo = process.repo = ck_repo_open_on(store, &host->options, &error);

	if (!repo && !is_outage(error))
		world_fail("open: %s", error->message);
	if (!repo)
		return;
	if (world_one_in(3))
		ck_txn_start(repo->txn, reject, NULL);

	struct worker workers[ROLES];
	pthread_t threads[ROLES];
	for (enum role role = 0; role < ROLES; role++) {
		workers[role] = (struct worker){host, &process, role};
		threads[role] = world_spawn(work, &workers[role]);
	}
	for (enum role role = 0; role < ROLES; role++)
		pthread_join(threads[role], NULL);
}

static void *run_host(void *context)
{
	g_autofree struct host *host = context;
	int64_t skew = host->simulation->skew;

	world_skew((int64_t)world_below(2 * skew + 1) - skew);
	for (enum role role = 0; role < ROLES; role++)
		while (host->deeds_left[role])
			live(host);
	return NULL;
}

static void start_host(struct simulation *simulation, enum role role)
{
	struct host *host = g_new(struct host, 1);

	*host = (struct host){.simulation = simulation, .options = simulation->options};
	host->options.cores = world_one_in(3);
	host->options.fold_every = 3 + world_below(20);
	host->options.store.retry_time = world_one_in(2) ? 0 : CK_SECOND;
	if (world_one_in(3))
		host->deeds_left[world_below(ROLES)] = OTHER_DEEDS;
	host->deeds_left[role] = role == WRITER ? WRITER_DEEDS : OTHER_DEEDS;
	world_spawn(run_host, host);
}

static struct simulation choose_conditions(void)
{
	static const char key[] = "0123456789abcdef0123456789abcdef0123456789abcdef";
	struct simulation simulation = {.compaction = ck_compact_defaults()};

	if (!world_one_in(6)) {
		simulation.compaction.keep_deleted = world_one_in(8) ? CK_DAY : 0;
		simulation.compaction.grace = world_one_in(4) ? CK_HOUR : 0;
		simulation.compaction.keep_unfinished = world_one_in(2) ? CK_DAY : 0;
	}
	if (world_one_in(4))
		simulation.compaction.max_memory = 1;
	if (world_one_in(8))
		simulation.options.secret = (struct ck_secret){
			CK_SECRET_KEY_FILE, g_bytes_new_static(key, sizeof(key) - 1)};
	simulation.skew = world_one_in(4) ? any_time_up_to(CK_HOUR) : 0;
	simulation.fault_rate = world_one_in(4) ? 0 : 4 << world_below(4);
	simulation.crash_rate = world_one_in(2) ? 0 : 40;
	simulation.pause_rate = 30 << world_below(4);
	simulation.longest_pause = world_one_in(4) ? 3 * CK_DAY : 20 * CK_SECOND;
	simulation.families = 1 + world_below(FAMILIES);
	simulation.versions = 1 + world_below(VERSIONS);
	return simulation;
}

/* Once all is quiet, compaction must leave no pack that the log does not know. */
static void clean_up(struct simulation *simulation)
{
	g_autoptr(ck_repo) repo = host_new(simulation->store, &simulation->options);
	struct ck_space space;

	ck_clock_sleep(2 * simulation->skew);
	simulation->compaction = compact_at_once();
	MUST(compact_with(repo, simulation->compaction, &error));
	MUST(ck_space_measure(repo, &space, &error));

	g_autoptr(GPtrArray) packs = bucket_names(simulation->store, CK_PACKS);
	if (space.retired || space.held || space.trash || packs->len > space.packs)
		world_fail("the last compaction left garbage");
}

/* Returns the hash of the last commit. */
static struct ck_id simulate(uint64_t seed)
{
	world_reset(seed);

	struct simulation simulation = choose_conditions();
	g_autoptr(GBytes) key = simulation.options.secret.bytes;
	g_autoptr(bucket) store = simulation.store = repository_new(&simulation.options);

	store->changed = audit;
	store->context = &simulation;
	ledger_open(&simulation);
	world_preempt(world_one_in(2) ? 0 : 200);
	start_host(&simulation, WRITER);
	start_host(&simulation, WRITER);
	start_host(&simulation, COMPACTOR);
	for (size_t more = 1 + world_below(2); more; more--)
		start_host(&simulation, world_below(ROLES));
	world_join_all();

	world_preempt(0);
	store->changed = NULL;
	ledger_check(&simulation);
	if (world_one_in(4)) {
		clean_up(&simulation);
		ledger_check(&simulation);
	}
	ledger_close(&simulation);

	g_autoptr(ck_repo) repo = host_new(store, &simulation.options);
	return ck_log_head(repo->data.log).hash;
}

static void test_seeds(void)
{
	for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
		simulate(seed);
}

static void test_determinism(void)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct ck_id first = simulate(seed), second = simulate(seed);

		g_assert_true(ck_id_equal(&first, &second));
	}
}

int main(int argc, char **argv)
{
	fixture_init(&argc, &argv);
	if (argc == 3) {
		first_seed = g_ascii_strtoull(argv[1], NULL, 10);
		seed_count = g_ascii_strtoull(argv[2], NULL, 10);
	}
	g_test_add_func("/simulation/seeds", test_seeds);
	if (first_seed == 1)
		g_test_add_func("/simulation/determinism", test_determinism);
	return g_test_run();
}
