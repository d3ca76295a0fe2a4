/* The resolver, the marks and the LRU table, each against a plain model. */
#include "core/data/commit.h"
#include "core/index/resolver.h"
#include "core/ops/upkeep/marks.h"
#include "core/util/lru.h"
#include "tests/sim/fixture.h"

#define IDS 8
#define COPIES 14
#define NO_DEPTH (CK_CHAIN_MAX + 1)

struct copy {
	struct ck_chunk chunk;
	enum standing {
		LIVE,
		RETIRED,
		UNPUBLISHED,
	} standing;
};

static struct ck_id id_of(size_t number)
{
	return (struct ck_id){{1 + number}};
}

/* Bases are any ids at all, so cycles, missing bases and bases that are too deep are common. */
static struct copy random_copy(ck_repo *repo)
{
	struct ck_chunk chunk = {
		.id = id_of(world_below(IDS)),
		.place.size = 1,
		.stored_size = 1,
		.pack = ck_pack_id_new(&repo->data.identity, 1),
		.depth = world_below(5),
	};

	chunk.codec = chunk.depth ? CK_CODEC_DELTA : CK_CODEC_RAW;
	chunk.base_count = chunk.depth ? 1 + world_one_in(3) : 0;
	for (size_t i = 0; i < chunk.base_count; i++)
		chunk.bases[i] = id_of(world_below(IDS));
	return (struct copy){chunk, world_one_in(4) ? RETIRED + world_below(2) : LIVE};
}

static struct ck_pack pack_of(const struct copy *copy)
{
	return (struct ck_pack){
		.id = copy->chunk.pack, .kind = CK_KIND_DATA, .size = 100, .trailer_offset = 1};
}

static bool publish(void *context, const struct ck_head *head, struct ck_commit *commit,
		    GError **error)
{
	const struct copy *copies = context;

	for (size_t i = 0; i < COPIES; i++) {
		struct ck_pack pack = pack_of(&copies[i]);

		if (copies[i].standing != UNPUBLISHED)
			ck_commit_add_pack(commit, &pack, NULL);
		if (copies[i].standing == RETIRED)
			g_array_append_val(commit->retired, pack.id);
	}
	return true;
}

/* The least depth at which each id can be decoded, found from the bottom up. */
static void find_depths(const struct copy *copies, enum standing worst, unsigned depths[IDS])
{
	for (size_t i = 0; i < IDS; i++)
		depths[i] = NO_DEPTH;
	for (unsigned depth = 0; depth < NO_DEPTH; depth++) {
		for (const struct copy *copy = copies; copy < copies + COPIES; copy++) {
			unsigned *least = &depths[copy->chunk.id.bytes[0] - 1];
			bool usable = copy->standing <= worst && copy->chunk.depth == depth;

			for (size_t i = 0; i < copy->chunk.base_count; i++)
				usable =
					usable && depths[copy->chunk.bases[i].bytes[0] - 1] < depth;
			*least = usable ? MIN(*least, depth) : *least;
		}
	}
}

static void check_resolver(ck_repo *repo, const struct copy *copies, enum ck_packs_wanted wanted)
{
	g_autoptr(ck_resolver) resolver = ck_resolver_new(repo->data.index, repo->data.log, wanted);
	unsigned depths[IDS];

	find_depths(copies, wanted == CK_LIVE_PACKS ? LIVE : RETIRED, depths);
	for (int i = 0; i < 3 * IDS; i++) {
		size_t number = world_below(IDS);
		struct ck_id id = id_of(number);
		const struct ck_chunk *found = ck_resolver_find(resolver, &id);

		g_assert_cmpuint(found ? found->depth : NO_DEPTH, ==, depths[number]);
		for (size_t j = 0; found && j < found->base_count; j++)
			g_assert_cmpuint(ck_resolver_find(resolver, &found->bases[j])->depth, <,
					 found->depth);
	}
}

static void test_resolver(void)
{
	for (uint64_t seed = 0; seed < 500; seed++) {
		world_reset(seed);

		g_autoptr(bucket) store = repository_new(NULL);
		g_autoptr(ck_repo) repo = host_new(store, NULL);
		struct copy copies[COPIES];
		for (size_t i = 0; i < COPIES; i++) {
			g_autoptr(GArray) chunks =
				g_array_new(false, false, sizeof(struct ck_chunk));

			copies[i] = random_copy(repo);
			g_array_append_val(chunks, copies[i].chunk);

			struct ck_pack pack = pack_of(&copies[i]);
			ck_index_add(repo->data.index, &pack, chunks, (struct ck_span){0});
		}
		MUST(ck_writer_commit(repo->writer,
				      &(struct ck_proposal){.build = publish, .context = copies},
				      &error));
		check_resolver(repo, copies, CK_LIVE_PACKS);
		check_resolver(repo, copies, CK_RETIRED_PACKS_TOO);
	}
}

#define PACKS 40
#define CHUNKS 2000

static void count_row(struct ck_span key, struct ck_span value, void *count)
{
	++*(size_t *)count;
}

static size_t count_spilled(ck_kv *kv)
{
	size_t count = 0;

	ck_kv_scan(kv, CK_KV_MARK, count_row, &count);
	return count;
}

/* Two sets share the database, as the surveys of one process do. */
static void check_marks(size_t memory, bool spills)
{
	ck_kv *kv = ck_kv_open((const char *[]){NULL});
	ck_marks *sets[] = {ck_marks_new(kv, memory), ck_marks_new(kv, memory)};
	g_autofree uint8_t *model = g_malloc0((size_t)2 * PACKS * CHUNKS);

	for (size_t step = 0; step < 100000; step++) {
		size_t set = world_below(2), pack = world_below(PACKS);
		struct ck_chunk chunk = {.pack = {{pack}},
					 .number = world_below(MIN(1 + step / 20, CHUNKS))};
		uint8_t *known = &model[(set * PACKS + pack) * CHUNKS + chunk.number];
		uint8_t flags = world_one_in(2) ? 1 << world_below(8) : 0;

		g_assert_cmpuint(flags ? ck_marks_add(sets[set], &chunk, flags)
				       : ck_marks_get(sets[set], &chunk),
				 ==, *known);
		*known |= flags;
	}
	g_assert_cmpint(count_spilled(kv) > 0, ==, spills);
	ck_marks_free(sets[0]);
	ck_marks_free(sets[1]);
	g_assert_cmpuint(count_spilled(kv), ==, 0);
	ck_kv_free(kv);
}

static void test_marks(void)
{
	world_reset(0);
	check_marks(1, true);
	check_marks(16 * CK_KIB, true);
	check_marks(CK_MIB, false);
}

#define KEYS 20
#define ROOM 8
/* So heavy that what the table adds for its own bookkeeping does not matter. */
#define UNIT CK_MIB

struct value {
	size_t weight; /* 0 while it is not in the table */
	size_t used_at;
	bool freed;
};

static void note_free(void *value)
{
	g_assert_false(((struct value *)value)->freed);
	((struct value *)value)->freed = true;
}

static void evict_in_model(struct value *values, size_t room)
{
	for (;;) {
		struct value *oldest = NULL;
		size_t total = 0;

		for (struct value *value = values; value < values + KEYS; value++) {
			total += value->weight;
			if (value->weight && (!oldest || value->used_at < oldest->used_at))
				oldest = value;
		}
		if (!oldest || total <= room)
			return;
		oldest->weight = 0;
	}
}

static void test_lru(void)
{
	ck_lru *lru = ck_lru_new(sizeof(size_t), ROOM * UNIT + UNIT / 2, note_free);
	struct value values[KEYS];

	world_reset(0);
	for (size_t key = 0; key < KEYS; key++)
		values[key] = (struct value){.freed = true};
	for (size_t step = 0; step < 20000; step++) {
		size_t key = world_below(KEYS), weight = 1 + world_below(3);
		struct value *value = &values[key];

		if (world_one_in(2)) {
			g_assert_true(ck_lru_get(lru, &key) == (value->weight ? value : NULL));
		} else if (world_one_in(4)) {
			ck_lru_remove(lru, &key);
			value->weight = 0;
		} else {
			ck_lru_put(lru, &key, value, weight * UNIT);
			g_assert_true(value->freed);
			value->weight = 0;
			evict_in_model(values, ROOM - weight);
			*value = (struct value){.weight = weight};
		}
		value->used_at = step;
		for (size_t i = 0; i < KEYS; i++)
			g_assert_cmpint(values[i].freed, ==, !values[i].weight);
	}
	ck_lru_free(lru);
	for (size_t i = 0; i < KEYS; i++)
		g_assert_true(values[i].freed);
}

int main(int argc, char **argv)
{
	fixture_init(&argc, &argv);
	g_test_add_func("/resolver/random-graphs", test_resolver);
	g_test_add_func("/marks/spilling", test_marks);
	g_test_add_func("/lru/model", test_lru);
	return g_test_run();
}
