#include "core/util/scope.h"
#include "tests/unit/cache_fixture.h"

#include <fcntl.h>
#include <sys/stat.h>

static size_t count_entries(const char *path)
{
	g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
	size_t count = 0;

	while (g_dir_read_name(listing))
		count++;
	return count;
}

static uint64_t size_of_homes(const char *directory, uint64_t end)
{
	uint64_t total = 0;

	for (uint64_t number = 0; number < end; number++) {
		g_autofree char *path = home_path(directory, number);
		struct stat status;
		total += stat(path, &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
	}
	return total;
}

static void test_no_directories(void)
{
	size_t threads = count_entries("/proc/self/task");
	g_autoptr(ck_cache) cache = open_cache("", 0);
	g_auto(GStrv) state = ck_cache_state_directories(cache);
	CK_AUTO_FD int scratch = ck_cache_open_scratch(cache, NULL);

	write_homes(cache, 0, 1);
	g_assert_cmpuint(read_homes(cache, 0, 1), ==, 0);
	g_assert_null(state[0]);
	g_assert_cmpint(scratch, >=, 0);
	g_assert_cmpuint(count_entries("/proc/self/task"), <=, threads);
}

static void test_round_trip(void)
{
	g_autoptr(ck_cache) cache = open_cache("a,b,c,./a/", 0);
	uint64_t hits = 0, misses = 0;

	g_assert_cmpuint(ck_cache_disk_count(cache), ==, 3);
	for (uint64_t number = 0; number < 12; number++) {
		g_assert_cmpuint(read_homes(cache, number, number + 1), ==, 0);
		write_homes(cache, number, number + 1);
		g_assert_cmpuint(read_homes(cache, number, number + 1), ==, CHUNKS);
	}
	for (size_t disk = 0; disk < 3; disk++) {
		hits += ck_cache_disk_status(cache, disk).hits;
		misses += ck_cache_disk_status(cache, disk).misses;
	}
	g_assert_cmpuint(hits, ==, 12 * CHUNKS);
	g_assert_cmpuint(misses, ==, 12 * CHUNKS);
	g_assert_cmpuint(count_cached("c,b,a", 0, 12), ==, 12 * CHUNKS);
}

static void test_placement(void)
{
	g_autoptr(ck_cache) three = open_cache("a,b,c", 0);
	g_autoptr(ck_cache) four = open_cache("a,b,c,d", 0);
	size_t shares[4] = {0};

	for (uint64_t number = 0; number < 8000; number++) {
		struct ck_place place = {.home = number / 64, .offset = number % 64 * CK_MIB};
		size_t disk = ck_cache_disk_of(four, &place);
		shares[disk]++;
		if (disk != 3)
			g_assert_cmpuint(disk, ==, ck_cache_disk_of(three, &place));
	}
	for (size_t disk = 0; disk < 4; disk++)
		g_assert_cmpuint(shares[disk], >, 1700);
}

static void test_stripes(void)
{
	g_autoptr(home) large = make_home(1, 200000);
	g_autoptr(ck_cache) writer = open_cache("a,b,c", 0);
	g_autoptr(ck_cache) reader = open_cache("a,b,c", 0);
	uint64_t used = 0;

	for (size_t i = 0; i < CHUNKS; i++)
		large->items[i].place.offset += i / 2 * 7 * CK_MIB + 900000;
	ck_cache_write(writer, large->items, CHUNKS);
	for (size_t disk = 0; disk < 3; disk++)
		used += ck_cache_disk_status(writer, disk).used;
	g_assert_cmpuint(used, <, CHUNKS * 220000);
	for (int pass = 0; pass < 2; pass++) {
		(pass ? ck_cache_read : ck_cache_probe)(reader, large->items, CHUNKS);
		for (size_t i = 0; i < CHUNKS; i++)
			g_assert_true(large->items[i].found);
	}
	for (size_t disk = 0; disk < 3; disk++)
		g_assert_cmpuint(ck_cache_disk_status(reader, disk).hits, <, CHUNKS);
}

static void test_damage(void)
{
	g_autofree char *path = home_path("a", 0);

	fill("a", 0, 0, 1);
	CK_AUTO_FD int fd = open(path, O_WRONLY);
	g_assert_true(ck_io_write(fd, "damage", 6, 3 * CHUNK + 100));
	g_assert_no_errno(ftruncate(fd, CHUNKS * CHUNK - 1));
	g_assert_cmpuint(count_cached("a", 0, 1), ==, CHUNKS - 2);
	fill("a", 0, 0, 1);
	g_assert_no_errno(fdatasync(fd));
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	g_assert_cmpuint(count_cached("a", 0, 1), ==, CHUNKS);
}

/* A chunk whose blocks its neighbours have filled is still missing. */
static void test_probe(void)
{
	static const size_t sizes[] = {1, 100, 4095, 4096, 5000, 8191, 8192, 9000, CHUNK};

	for (size_t round = 0; round < 4 * G_N_ELEMENTS(sizes); round++) {
		g_autoptr(home) sparse = make_home(round, sizes[round / 4]);
		g_autoptr(ck_cache) cache = open_cache("a", 0);
		bool written[CHUNKS];

		for (size_t i = 0; i < CHUNKS; i++) {
			/* A lone zero is rightly found in a hole. */
			written[i] = g_test_rand_bit() || !sparse->items[i].bytes[0];
			sparse->items[i].found = !written[i];
		}
		ck_cache_write(cache, sparse->items, CHUNKS);
		for (int pass = 0; pass < 2; pass++) {
			ck_cache_probe(cache, sparse->items, CHUNKS);
			for (size_t i = 0; i < CHUNKS; i++)
				g_assert_cmpint(sparse->items[i].found, ==, written[i]);
			ck_cache_flush(cache);
		}
	}
}

static void test_limit_is_shared(void)
{
	fill("a", 8 * CK_MIB, 0, 1);
	for (uint64_t first = 1; first < 30; first += 3) {
		fill("a", 0, first, first + 3);
		g_assert_cmpuint(size_of_homes("a", 40), <=, 8 * CK_MIB + 64 * CK_KIB);
	}
	g_assert_cmpuint(count_cached("a", 28, 31), ==, 3 * CHUNKS);

	g_autoptr(ck_cache) smaller = open_cache("a", 3 * CK_MIB);
	struct ck_cache_disk_status status = ck_cache_disk_status(smaller, 0);
	g_assert_cmpuint(status.limit, ==, 3 * CK_MIB);
	g_assert_cmpuint(status.used, ==, size_of_homes("a", 40));
	g_assert_cmpuint(status.used, <=, status.limit);
	g_assert_cmpuint(status.used, >, 0);
}

static void test_damaged_usage_is_recounted(void)
{
	g_autofree char *usage = g_strdup_printf("a/ckptfs-usage-%u", geteuid());

	fill("a", 0, 0, 3);
	g_assert_true(g_file_set_contents(usage, "this is not what was written here", -1, NULL));

	g_autoptr(ck_cache) cache = open_cache("a", 0);
	g_assert_cmpuint(ck_cache_disk_status(cache, 0).used, ==, size_of_homes("a", 3));
}

static void favour(const char *directory, const uint64_t *homes, size_t count)
{
	g_autoptr(ck_cache) cache = open_cache("a", 0);

	ck_cache_favour(cache, directory, homes, count);
}

static void test_eviction_order(void)
{
	fill("a", 16 * CK_MIB, 0, 8);
	favour("orders", (uint64_t[]){0, 1}, 2);
	favour("orders", (uint64_t[]){2}, 1);
	favour("users", (uint64_t[]){3}, 1);
	g_assert_cmpuint(count_cached("a", 4, 6), ==, 2 * CHUNKS);

	fill("a", 0, 100, 150);
	g_assert_cmpuint(count_cached("a", 0, 2), ==, 0);
	g_assert_cmpuint(count_cached("a", 2, 6), ==, 4 * CHUNKS);
	g_assert_cmpuint(count_cached("a", 6, 8), ==, 0);
	g_assert_cmpuint(count_cached("a", 148, 150), ==, 2 * CHUNKS);
}

static void test_clear(void)
{
	const char *directories[] = {"a", NULL};
	g_autoptr(ck_cache) other =
		ck_cache_open(&(struct ck_cache_options){.directories = directories},
			      "ffeeddccbbaa99887766554433221100");
	g_autoptr(ck_cache) reader = open_cache("a", 0);
	g_autoptr(ck_cache) clearer = open_cache("a", 0);
	uint64_t freed;

	write_homes(other, 0, 1);
	fill("a", 0, 0, 2);
	g_assert_cmpuint(read_homes(reader, 0, 2), ==, 2 * CHUNKS);
	uint64_t size = size_of_homes("a", 2);
	g_assert_true(ck_cache_clear(clearer, &freed, NULL));
	g_assert_cmpuint(freed, ==, size);
	g_assert_cmpuint(read_homes(reader, 0, 2), ==, 0);
	g_assert_cmpuint(read_homes(other, 0, 1), ==, CHUNKS);
	fill("a", 0, 0, 2);
	g_assert_cmpuint(read_homes(reader, 0, 2), ==, 2 * CHUNKS);
}

static void test_strangers_are_kept(void)
{
	static const char *const paths[] = {
		"a/notes",
		"a/photos/homes/0000000000000001",
		"a/" REPOSITORY "/homes/notes",
		"a/" REPOSITORY "/state/0000000000000001",
	};
	g_autoptr(ck_cache) cache = open_cache("a", 2 * CK_MIB);
	g_autofree char *link = home_path("a", 1);
	uint64_t freed;

	g_assert_no_errno(g_mkdir_with_parents("a/photos/homes", 0700));
	g_assert_no_errno(symlink("../../notes", link));
	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
		g_assert_true(g_file_set_contents(paths[i], "mine", -1, NULL));
	write_homes(cache, 1, 2);
	fill("a", 0, 2, 10);
	g_assert_true(ck_cache_clear(cache, &freed, NULL));
	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		g_autofree char *contents = NULL;
		g_assert_true(g_file_get_contents(paths[i], &contents, NULL, NULL));
		g_assert_cmpstr(contents, ==, "mine");
	}
}

static void test_privacy(void)
{
	g_autofree char *path = home_path("new", 0);
	struct stat status;

	g_assert_no_errno(mkdir("open", 0700) | chmod("open", 0777));
	g_assert_no_errno(mkdir("sticky", 0700) | chmod("sticky", 01777));
	g_assert_no_errno(mkdir("linked", 0700) | symlink("../sticky", "linked/" REPOSITORY));

	g_autoptr(ck_cache) cache = open_cache("open,linked,sticky", 0);
	g_auto(GStrv) state = ck_cache_state_directories(cache);
	g_assert_nonnull(strstr(ck_cache_disk_status(cache, 0).problem, "other users"));
	g_assert_false(ck_cache_disk_status(cache, 1).healthy);
	g_assert_cmpuint(g_strv_length(state), ==, 1);
	g_assert_cmpuint(count_entries("open"), ==, 0);

	fill("new", 0, 0, 1);
	g_assert_no_errno(stat("new/" REPOSITORY, &status));
	g_assert_cmpuint(status.st_mode & ACCESSPERMS, ==, 0700);
	g_assert_no_errno(stat(path, &status));
	g_assert_cmpuint(status.st_mode & ACCESSPERMS, ==, 0600);
}

static void test_descriptors_are_bounded(void)
{
	size_t before = count_entries("/proc/self/fd");
	g_autoptr(ck_cache) cache = open_cache("a", 0);

	for (int pass = 0; pass < 2; pass++) {
		for (uint64_t number = 0; number < 400; number++) {
			g_autoptr(home) small = make_home(number, 10);
			(pass ? ck_cache_read : ck_cache_probe)(cache, small->items, CHUNKS);
			g_assert_cmpint(small->items[0].found, ==, pass);
			ck_cache_write(cache, small->items, CHUNKS);
		}
		ck_cache_flush(cache);
	}
	g_assert_cmpuint(count_entries("/proc/self/fd"), <, before + 150);
}

static void *churn(void *cache)
{
	for (uint64_t round = 0; round < 40; round++) {
		uint64_t number = g_random_int_range(0, 12);
		ck_cache_prefetch(cache, &(struct ck_place){.home = number, .size = CK_MIB}, 1);
		if (read_homes(cache, number, number + 1) < CHUNKS)
			write_homes(cache, number, number + 1);
	}
	return NULL;
}

static void test_removal_in_mid_read(void)
{
	g_autoptr(ck_cache) cache = open_cache("a,b", 4 * CK_MIB);
	pthread_t threads[4];

	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		g_assert_cmpint(pthread_create(&threads[i], NULL, churn, cache), ==, 0);
	for (int i = 0; i < 10; i++) {
		nftw(i % 2 ? "a" : "b", remove_entry, 8, FTW_DEPTH | FTW_PHYS);
		g_usleep(20000);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		pthread_join(threads[i], NULL);
	for (size_t disk = 0; disk < 2; disk++) {
		while (!ck_cache_disk_status(cache, disk).healthy)
			g_usleep(20000);
	}
	write_homes(cache, 50, 51);
	ck_cache_flush(cache);
	g_assert_cmpuint(count_cached("a,b", 50, 51), ==, CHUNKS);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(no_directories);
	ADD_TEST(round_trip);
	ADD_TEST(placement);
	ADD_TEST(stripes);
	ADD_TEST(damage);
	ADD_TEST(probe);
	ADD_TEST(limit_is_shared);
	ADD_TEST(damaged_usage_is_recounted);
	ADD_TEST(eviction_order);
	ADD_TEST(clear);
	ADD_TEST(strangers_are_kept);
	ADD_TEST(privacy);
	ADD_TEST(descriptors_are_bounded);
	ADD_TEST(removal_in_mid_read);
	return g_test_run();
}
