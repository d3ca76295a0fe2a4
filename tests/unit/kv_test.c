/* The local key-value state on RocksDB, against an array. */
#include "core/index/kv.h"
#include "tests/unit/remove_tree.h"

#define KEYS 500
/* Large enough for the changes in memory to spill several times between two scans. */
#define VALUE_MAX (64 * 1024)
#define ABSENT (-1)

static uint8_t noise[VALUE_MAX];

static void count_pair(struct ck_span key, struct ck_span value, void *count)
{
	++*(size_t *)count;
}

static void check_key(ck_kv *kv, uint32_t key, int size)
{
	g_autoptr(GBytes) value = ck_kv_get(kv, CK_KV_KEY(CK_KV_MARK, &key));

	g_assert_cmpint(value ? (int)g_bytes_get_size(value) : ABSENT, ==, size);
	if (size > 0)
		g_assert_cmpmem(g_bytes_get_data(value, NULL), size, noise, size);
}

static void check_all(ck_kv *kv, const int *sizes)
{
	size_t present = 0, scanned = 0;

	for (uint32_t key = 0; key < KEYS; key++) {
		check_key(kv, key, sizes[key]);
		present += sizes[key] != ABSENT;
	}
	ck_kv_scan(kv, CK_KV_MARK, count_pair, &scanned);
	g_assert_cmpuint(scanned, ==, present);
}

static void change_many(ck_kv *kv, GRand *random, int *sizes)
{
	g_autoptr(ck_kv_batch) batch = ck_kv_batch_new();

	for (unsigned step = 0; step < 4000; step++) {
		uint32_t key = g_rand_int_range(random, 0, KEYS);
		int size = g_rand_boolean(random) ? g_rand_int_range(random, 1, VALUE_MAX)
						  : g_rand_int_range(random, ABSENT, 1);

		check_key(kv, key, sizes[key]);
		if (size == ABSENT)
			ck_kv_batch_delete(batch, CK_KV_KEY(CK_KV_MARK, &key));
		else
			ck_kv_batch_put(batch, CK_KV_KEY(CK_KV_MARK, &key),
					(struct ck_span){noise, size});
		ck_kv_write(kv, batch);
		sizes[key] = size;
	}
}

static void test_model(void)
{
	g_autofree char *directory = g_dir_make_tmp(NULL, NULL);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int sizes[KEYS];

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = g_rand_int(random);
	for (size_t key = 0; key < KEYS; key++)
		sizes[key] = ABSENT;
	for (unsigned life = 0; life < 3; life++) {
		ck_kv *kv = ck_kv_open((const char *[]){directory, NULL});

		check_all(kv, sizes);
		change_many(kv, random, sizes);
		if (life % 2)
			check_all(kv, sizes);
		g_assert_cmpuint(ck_kv_losses(kv), ==, 0);
		ck_kv_free(kv);
	}
	remove_tree(directory);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/kv/model", test_model);
	return g_test_run();
}
