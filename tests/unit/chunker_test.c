#include "core/format/chunker.h"
#include "tests/unit/samples.h"

#include <string.h>

#define SIZE (8 * CK_MIB)
#define PAGE ((size_t)4096)

/* The definition in docs/format-primitives.md, word for word. */
static size_t reference_cut(const struct ck_chunker *chunker, const uint8_t *bytes, size_t size)
{
	uint64_t threshold = UINT64_MAX / 49152;
	uint64_t hash = 0;

	for (size_t length = 1; length <= size; length++) {
		hash = 2 * hash + chunker->gear[bytes[length - 1]];
		if (length >= 16384 && hash < (length > 196608 ? 8 * threshold : threshold))
			return length;
		if (length == 262144)
			return length;
	}
	return 0;
}

/* Empty pages, each with a number in its header. */
static uint8_t *sparse_pages(void)
{
	uint8_t *bytes = g_malloc0(SIZE);

	for (size_t page = 0; page < SIZE / PAGE; page++)
		g_snprintf((char *)bytes + page * PAGE, PAGE, "page %zu, free from %zu", page,
			   page * 7919 % PAGE);
	return bytes;
}

/* Returns the set of cuts, measured from the end. */
static GHashTable *cut_all(uint64_t seed, const uint8_t *bytes, size_t size)
{
	GHashTable *cuts = g_hash_table_new(NULL, NULL);
	struct ck_chunker chunker;

	ck_chunker_init(&chunker, seed);
	for (;;) {
		size_t cut = ck_chunker_cut(&chunker, bytes, size);
		g_assert_cmpuint(cut, ==, reference_cut(&chunker, bytes, size));
		if (!cut)
			return cuts;
		g_assert_cmpuint(ck_chunker_cut(&chunker, bytes, cut), ==, cut);
		g_assert_cmpuint(ck_chunker_cut(&chunker, bytes, cut - 1), ==, 0);
		bytes += cut;
		size -= cut;
		g_hash_table_add(cuts, GSIZE_TO_POINTER(size));
	}
}

static void test_golden(void)
{
	static const size_t expected[] = {16865, 56860,	 98839, 23665, 69342, 124043,
					  56766, 117904, 47420, 67772, 47177, 75507,
					  17080, 22623,	 57239, 60224, 28212};
	g_autofree uint8_t *bytes = sample_noise(1, CK_MIB);
	struct ck_chunker chunker;

	ck_chunker_init(&chunker, 0);
	g_assert_cmphex(chunker.gear[0], ==, 0xe220a8397b1dcdaf);
	for (size_t i = 0, at = 0; i < G_N_ELEMENTS(expected); at += expected[i++])
		g_assert_cmpuint(ck_chunker_cut(&chunker, bytes + at, CK_MIB - at), ==,
				 expected[i]);
}

static void test_average(void)
{
	g_autofree uint8_t *bytes = sample_noise(2, SIZE);
	size_t chunks = 0;

	for (uint64_t seed = 0; seed < 8; seed++) {
		g_autoptr(GHashTable) cuts = cut_all(seed, bytes, SIZE);
		chunks += g_hash_table_size(cuts);
	}
	g_assert_cmpfloat_with_epsilon(8.0 * SIZE / chunks, CK_CHUNK_AVERAGE, 6 * CK_KIB);
}

static void test_zeros(void)
{
	g_autofree uint8_t *bytes = g_malloc0(CK_MIB);
	g_autoptr(GHashTable) cuts = cut_all(0, bytes, CK_MIB);

	g_assert_cmpuint(g_hash_table_size(cuts), ==, CK_MIB / CK_CHUNK_MAX);
}

static void check_cuts_return(const uint8_t *bytes)
{
	g_autoptr(GHashTable) before = cut_all(0, bytes, SIZE);
	g_autoptr(GHashTable) after = cut_all(0, bytes + 12345, SIZE - 12345);
	GHashTableIter cuts;
	size_t shared = 0;

	g_hash_table_iter_init(&cuts, before);
	for (void *cut; g_hash_table_iter_next(&cuts, &cut, NULL);)
		shared += g_hash_table_contains(after, cut);
	g_assert_cmpuint(shared, >, g_hash_table_size(before) / 2);
}

static void test_cuts_survive_a_shift(void)
{
	g_autofree uint8_t *noise = sample_noise(3, SIZE);
	g_autofree uint8_t *pages = sparse_pages();

	check_cuts_return(noise);
	check_cuts_return(pages);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/chunker/golden", test_golden);
	g_test_add_func("/chunker/average", test_average);
	g_test_add_func("/chunker/zeros", test_zeros);
	g_test_add_func("/chunker/cuts-survive-a-shift", test_cuts_survive_a_shift);
	return g_test_run();
}
