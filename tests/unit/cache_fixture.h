/* Homes with known contents, for the cache's tests. */
#pragma once
#include "core/cache/cache.h"
#include "core/format/checksum.h"
#include "tests/unit/remove_tree.h"

#include <inttypes.h>
#include <stdio.h>

#define REPOSITORY "00112233445566778899aabbccddeeff"

/* No multiple of a block, so that neighbours share blocks. */
#define CHUNK ((size_t)65000)
#define CHUNKS ((size_t)16)

typedef struct {
	struct ck_cache_item items[CHUNKS];
	uint8_t bytes[];
} home;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(home, g_free)

static inline home *make_home(uint64_t number, size_t chunk_size)
{
	home *made = g_malloc0(sizeof(home) + CHUNKS * chunk_size);

	for (size_t i = 0; i < CHUNKS * chunk_size; i++)
		made->bytes[i] = (uint8_t)((i + number * 977) * 2654435761U >> 13);
	for (size_t i = 0; i < CHUNKS; i++) {
		uint8_t *bytes = made->bytes + i * chunk_size;
		made->items[i].bytes = bytes;
		made->items[i].place = (struct ck_place){number, i * chunk_size, chunk_size,
							 ck_checksum(bytes, chunk_size)};
	}
	return made;
}

/* Homes `first` up to `end`, of about 1 MB each. */
static inline void write_homes(ck_cache *cache, uint64_t first, uint64_t end)
{
	for (uint64_t number = first; number < end; number++) {
		g_autoptr(home) written = make_home(number, CHUNK);
		ck_cache_write(cache, written->items, CHUNKS);
	}
}

/* Counts the chunks that are found, and asserts that their bytes are right. */
static inline size_t read_homes(ck_cache *cache, uint64_t first, uint64_t end)
{
	size_t found = 0;

	for (uint64_t number = first; number < end; number++) {
		g_autoptr(home) expected = make_home(number, CHUNK);
		g_autofree uint8_t *bytes = g_malloc0(CHUNKS * CHUNK);
		for (size_t i = 0; i < CHUNKS; i++)
			expected->items[i].bytes = bytes + i * CHUNK;
		ck_cache_read(cache, expected->items, CHUNKS);
		for (size_t i = 0; i < CHUNKS; i++) {
			if (!expected->items[i].found)
				continue;
			g_assert_cmpmem(bytes + i * CHUNK, CHUNK, expected->bytes + i * CHUNK,
					CHUNK);
			found++;
		}
	}
	return found;
}

/* `directories` has commas between them. */
static inline ck_cache *open_cache(const char *directories, uint64_t size)
{
	g_auto(GStrv) list = g_strsplit(directories, ",", 0);
	struct ck_cache_options options = {.directories = (const char **)list, .size = size};

	return ck_cache_open(&options, REPOSITORY);
}

/* Writes homes as a process of its own would. */
static inline void fill(const char *directories, uint64_t size, uint64_t first, uint64_t end)
{
	g_autoptr(ck_cache) cache = open_cache(directories, size);

	write_homes(cache, first, end);
}

static inline size_t count_cached(const char *directories, uint64_t first, uint64_t end)
{
	g_autoptr(ck_cache) cache = open_cache(directories, 0);

	return read_homes(cache, first, end);
}

static inline char *home_path(const char *directory, uint64_t number)
{
	return g_strdup_printf("%s/" REPOSITORY "/homes/%016" PRIx64, directory, number);
}

/* Runs a test in an empty working directory. Sick disks are reported as warnings. */
static inline void run_in_new_directory(const void *test)
{
	g_autofree char *previous = g_get_current_dir();
	g_autofree char *directory = g_dir_make_tmp("ckptfs-cache-XXXXXX", NULL);

	g_log_set_always_fatal(G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL);
	g_assert_no_errno(chdir(directory));
	((GTestFunc)test)();
	g_assert_no_errno(chdir(previous));
	remove_tree(directory);
}

#define ADD_TEST(name) g_test_add_data_func("/cache/" #name, test_##name, run_in_new_directory)
