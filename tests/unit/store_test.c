/*
 * What every store must do: test-store [URL [--faulty]]. Without a URL it tests a directory.
 * With --faulty a read may return wrong bytes, as it can without TLS, and is then tried again.
 */
#include "core/store/store.h"
#include "core/util/clock.h"
#include "core/util/io.h"
#include "tests/unit/remove_tree.h"

#define RACERS 16
#define MANY 1100

static const char *url;
static bool faulty;

struct fixture {
	ck_store *store;
	char *url;
};

static ck_store *open_store(const char *at)
{
	struct ck_store_options options = {
		.retry_time = CK_MINUTE,
		.ca_bundle = g_getenv("CKPTFS_CA_BUNDLE"),
	};
	g_autoptr(GError) error = NULL;
	ck_store *store = ck_store_open(at, &options, &error);

	g_assert_no_error(error);
	return store;
}

static void set_up(struct fixture *fixture, const void *unused)
{
	g_autofree char *id = g_uuid_string_random();
	g_autoptr(GError) error = NULL;

	fixture->url = g_strdup_printf("%s/%s/50%%+a b%%20&é=?#", url, id);
	fixture->store = open_store(fixture->url);
	ck_store_prepare(fixture->store, &error);
	g_assert_no_error(error);
}

static void tear_down(struct fixture *fixture, const void *unused)
{
	ck_store_free(fixture->store);
	g_free(fixture->url);
}

/* Aligned like a pack, so that a directory writes it past the page cache. */
static GBytes *noise(size_t size)
{
	uint32_t *words = g_aligned_alloc(size / 4 + 1, sizeof(*words), CK_IO_ALIGNMENT);
	uint32_t state = (uint32_t)g_test_rand_int();

	for (size_t i = 0; i <= size / 4; i++)
		words[i] = state = state * 1664525 + 1013904223;
	return g_bytes_new_with_free_func(words, size, g_aligned_free, words);
}

static void put(ck_store *store, const char *name, GBytes *bytes)
{
	g_autoptr(GError) error = NULL;

	ck_store_put(store, name, bytes, &error);
	g_assert_no_error(error);
}

/* A negative offset reads the whole object. */
static void assert_holds(ck_store *store, const char *name, int64_t offset, GBytes *expected)
{
	size_t size = g_bytes_get_size(expected);

	for (int tries = faulty ? 10 : 1; tries > 0; tries--) {
		g_autoptr(GError) error = NULL;
		g_autoptr(GBytes) bytes =
			offset < 0 ? ck_store_get(store, name, SIZE_MAX, &error)
				   : ck_store_get_range(store, name, offset, size, &error);

		g_assert_no_error(error);
		if (g_bytes_equal(bytes, expected))
			return;
	}
	g_error("%s holds other bytes", name);
}

static void assert_failed(const void *result, GError **error, int code)
{
	g_assert_null(result);
	g_assert_error(*error, CK_ERROR, code);
	g_clear_error(error);
}

static void assert_listing(ck_store *store, const char *folder, const char *expected)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GPtrArray) objects = ck_store_list(store, folder, &error);
	g_autoptr(GString) text = g_string_new(NULL);

	g_assert_no_error(error);
	for (unsigned i = 0; i < objects->len; i++) {
		const struct ck_object *object = objects->pdata[i];

		g_string_append_printf(text, "%s=%zu,", object->name, (size_t)object->size);
	}
	g_assert_cmpstr(text->str, ==, expected);
}

static void delete (ck_store *store, const char *const *names)
{
	g_autoptr(GError) error = NULL;

	ck_store_delete(store, names, g_strv_length((char **)names), &error);
	g_assert_no_error(error);
}

static void test_round_trip(struct fixture *fixture, const void *unused)
{
	const size_t sizes[] = {0, 1, 2 * CK_KIB, 100 * CK_KIB + 3, CK_MIB, 16 * CK_MIB + 5};

	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		g_autofree char *name = g_strdup_printf("packs/%02zu/object", i);
		g_autoptr(GBytes) bytes = noise(sizes[i]);

		put(fixture->store, name, bytes);
		put(fixture->store, name, bytes);
		assert_holds(fixture->store, name, -1, bytes);
	}
}

static void test_ranges(struct fixture *fixture, const void *unused)
{
	const size_t inside[][2] = {{0, 1}, {0, 1000}, {999, 1}, {123, 456}};
	const uint64_t outside[][2] = {{0, 1001}, {999, 2}, {1000, 1}, {5000, 10}, {UINT64_MAX, 2}};
	ck_store *store = fixture->store;
	g_autoptr(GBytes) bytes = noise(1000);
	g_autoptr(GBytes) empty = noise(0);
	GError *error = NULL;

	put(store, "object", bytes);
	put(store, "empty", empty);
	for (size_t i = 0; i < G_N_ELEMENTS(inside); i++) {
		g_autoptr(GBytes) part = g_bytes_new_from_bytes(bytes, inside[i][0], inside[i][1]);

		assert_holds(store, "object", (int64_t)inside[i][0], part);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(outside); i++)
		assert_failed(
			ck_store_get_range(store, "object", outside[i][0], outside[i][1], &error),
			&error, EBADMSG);
	assert_failed(ck_store_get_range(store, "empty", 0, 1, &error), &error, EBADMSG);
	assert_failed(ck_store_get(store, "object", 999, &error), &error, EFBIG);

	g_autoptr(GBytes) at_limit = ck_store_get(store, "object", 1000, &error);
	g_assert_no_error(error);
	g_assert_cmpuint(g_bytes_get_size(at_limit), ==, 1000);
}

static void test_absent(struct fixture *fixture, const void *unused)
{
	GError *error = NULL;

	for (int i = 0; i < 20; i++) {
		assert_failed(ck_store_get(fixture->store, "config", 100, &error), &error, ENOENT);
		assert_failed(ck_store_get_range(fixture->store, "no/folder", 5, 5, &error), &error,
			      ENOENT);
	}
	assert_listing(fixture->store, "", "");
	assert_listing(fixture->store, "log", "");
	delete (fixture->store, (const char *[]){"one", NULL});
	delete (fixture->store, (const char *[]){"one", "no/folder", NULL});
}

static void test_create(struct fixture *fixture, const void *unused)
{
	const size_t sizes[] = {2 * CK_KIB, 8 * CK_MIB};

	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		g_autoptr(GBytes) first = noise(sizes[i]);
		g_autoptr(GBytes) second = noise(sizes[i]);
		g_autoptr(GError) error = NULL;

		ck_store_create(fixture->store, "log/1", first, &error);
		g_assert_no_error(error);
		g_assert_false(ck_store_create(fixture->store, "log/1", second, &error));
		g_assert_error(error, CK_ERROR, EEXIST);
		assert_holds(fixture->store, "log/1", -1, first);
		delete (fixture->store, (const char *[]){"log/1", NULL});
	}
	assert_listing(fixture->store, "", "");
}

struct racer {
	pthread_t thread;
	pthread_barrier_t *start;
	ck_store *store;
	const char *name;
	GBytes *bytes;
	GError *error;
};

static void *race(void *context)
{
	struct racer *racer = context;

	pthread_barrier_wait(racer->start);
	ck_store_create(racer->store, racer->name, racer->bytes, &racer->error);
	return NULL;
}

static void run_race(ck_store *store, const char *name)
{
	struct racer racers[RACERS];
	pthread_barrier_t start;
	unsigned winners = 0;

	pthread_barrier_init(&start, NULL, RACERS);
	for (struct racer *racer = racers; racer < racers + RACERS; racer++) {
		*racer = (struct racer){
			.start = &start, .store = store, .name = name, .bytes = noise(2000)};
		pthread_create(&racer->thread, NULL, race, racer);
	}
	for (struct racer *racer = racers; racer < racers + RACERS; racer++) {
		pthread_join(racer->thread, NULL);
		if (racer->error) {
			assert_failed(NULL, &racer->error, EEXIST);
		} else {
			assert_holds(store, name, -1, racer->bytes);
			winners++;
		}
		g_bytes_unref(racer->bytes);
	}
	g_assert_cmpuint(winners, ==, 1);
	pthread_barrier_destroy(&start);
}

static void test_race(struct fixture *fixture, const void *unused)
{
	int64_t enough = ck_clock_steady() + CK_SECOND;

	/* Some servers keep the losers of one round waiting for many seconds. */
	for (int round = 0; round < 10 && ck_clock_steady() < enough; round++) {
		run_race(fixture->store, "log/1");
		assert_listing(fixture->store, "log", "log/1=2000,");
		delete (fixture->store, (const char *[]){"log/1", NULL});
	}
}

static void test_folders(struct fixture *fixture, const void *unused)
{
	const char *names[] = {"log/b",	      "logs/c", "log-x", "log/a/b/c",
			       "log/% +&<é>", "config", NULL};
	g_autofree char *neighbour_url = g_strconcat(fixture->url, "2", NULL);
	g_autoptr(ck_store) neighbour = open_store(neighbour_url);
	g_autoptr(GBytes) bytes = noise(3);

	g_assert_true(ck_store_prepare(neighbour, NULL));
	put(neighbour, "log/other", bytes);
	for (const char **name = names; *name; name++)
		put(fixture->store, *name, bytes);
	g_assert_true(ck_store_sweep(fixture->store, 0, NULL));

	assert_listing(fixture->store, "log", "log/% +&<é>=3,log/a/b/c=3,log/b=3,");
	assert_listing(fixture->store, "",
		       "config=3,log-x=3,log/% +&<é>=3,log/a/b/c=3,log/b=3,logs/c=3,");
	assert_listing(fixture->store, "config", "");
	delete (fixture->store, names);
	assert_listing(fixture->store, "", "");
	assert_listing(neighbour, "", "log/other=3,");
}

struct share {
	pthread_t thread;
	ck_store *store;
	char **names;
	unsigned first;
};

static void *put_share(void *context)
{
	struct share *share = context;
	g_autoptr(GBytes) bytes = g_bytes_new_static("x", 1);

	for (unsigned i = share->first; i < MANY; i += RACERS)
		put(share->store, share->names[i], bytes);
	return NULL;
}

static void test_many(struct fixture *fixture, const void *unused)
{
	g_auto(GStrv) names = g_new0(char *, MANY + 1);
	g_autoptr(GString) expected = g_string_new(NULL);
	struct share shares[RACERS];

	/* A page ends on a name that needs escaping, and on S3 in the middle of a folder. */
	for (unsigned i = 0; i < MANY; i++) {
		names[i] = g_strdup_printf("packs/%s/%04u+ %%=",
					   i < 20	   ? "00"
					   : i < MANY - 20 ? "01"
							   : "02",
					   i);
		g_string_append_printf(expected, "%s=1,", names[i]);
	}
	for (unsigned i = 0; i < RACERS; i++) {
		shares[i] = (struct share){.store = fixture->store, .names = names, .first = i};
		pthread_create(&shares[i].thread, NULL, put_share, &shares[i]);
	}
	for (unsigned i = 0; i < RACERS; i++)
		pthread_join(shares[i].thread, NULL);

	for (int i = faulty ? 20 : 1; i > 0; i--)
		assert_listing(fixture->store, "packs", expected->str);
	delete (fixture->store, (const char *const *)names);
	assert_listing(fixture->store, "", "");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);

	g_autofree char *directory = g_dir_make_tmp("ckptfs-store-XXXXXX", NULL);
	url = argc > 1 ? argv[1] : directory;
	faulty = argc > 2;
	g_test_add("/store/round-trip", struct fixture, NULL, set_up, test_round_trip, tear_down);
	g_test_add("/store/ranges", struct fixture, NULL, set_up, test_ranges, tear_down);
	g_test_add("/store/absent", struct fixture, NULL, set_up, test_absent, tear_down);
	g_test_add("/store/create", struct fixture, NULL, set_up, test_create, tear_down);
	g_test_add("/store/race", struct fixture, NULL, set_up, test_race, tear_down);
	g_test_add("/store/folders", struct fixture, NULL, set_up, test_folders, tear_down);
	g_test_add("/store/many", struct fixture, NULL, set_up, test_many, tear_down);

	int status = g_test_run();
	remove_tree(directory);
	return status;
}
