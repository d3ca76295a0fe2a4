/* Unfinished writes, and what other hosts do meanwhile to the chunks that they rely on. */
#include "core/data/commit.h"
#include "core/data/encode.h"
#include "core/ops/verify.h"
#include "core/util/random.h"
#include "tests/sim/fixture.h"

static bucket *empty_store(void)
{
	world_reset(0);
	return repository_new(NULL);
}

static struct ck_content write_chunk(ck_claim *claim, GBytes *bytes, uint32_t cut_before)
{
	struct ck_span plain = ck_span_of(bytes);
	struct ck_run run = {CK_KIND_DATA, &plain, 1, cut_before, &(struct ck_backoff){0}};
	g_autoptr(ck_encoding) encoding = NULL;

	MUST((encoding = ck_encode(claim, &run, &error)));
	MUST(ck_encoding_send(encoding, &error));
	ck_encoding_keep(encoding);
	return (struct ck_content){.id = *ck_encoding_id(encoding, 0), .size = plain.size};
}

static bool commit_file(ck_repo *repo, const char *path, ck_claim *claim,
			const struct ck_content *content, GError **error)
{
	g_autoptr(GPtrArray) files = ck_entries_new();

	g_ptr_array_add(files, file_new(0, content));
	return files_commit(repo, path, claim, files, error);
}

static struct ck_chunk first_copy(ck_repo *repo, const struct ck_content *content)
{
	g_autoptr(GArray) copies = ck_index_copies(repo->data.index, &content->id);

	return g_array_index(copies, struct ck_chunk, 0);
}

static void assert_readable(bucket *store, const struct ck_content *content, GBytes *bytes)
{
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	g_autoptr(GBytes) read = NULL;

	MUST(repository_verify(repo, &error));
	MUST((read = content_read(repo, content, &error)));
	g_assert_true(g_bytes_equal(read, bytes));
}

static void forget_and_compact(bucket *store, const char *path, int64_t grace)
{
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	struct ck_compact_options options = compact_at_once();

	options.grace = grace;
	options.keep_unfinished = CK_DAY;
	if (path)
		MUST(forget(repo, path, &error));
	MUST(compact_with(repo, options, &error));
}

/* Checkpoints 0, 1 and so on: consecutive chunks, each in its own pack. Returns them as one. */
static GBytes *save_bases(ck_repo *repo)
{
	GByteArray *joined = g_byte_array_new();
	uint32_t cut = 0;

	for (uint8_t i = 0; i < CK_BASES_MAX; i++) {
		g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
		GBytes *bytes = piece_bytes((struct piece){i, 0});
		struct ck_content content = write_chunk(claim, bytes, cut);

		MUST(commit_file(repo, (char[]){(char)('0' + i), 0}, claim, &content, &error));
		/* These hosts have no cache, and a retired pack that was inline is gone at once. */
		MUST(ck_writer_fold(repo->writer, 0, &error));
		cut = first_copy(repo, &content).similar[CK_TAIL];
		ck_wire_put(joined, ck_span_of(bytes).bytes, g_bytes_get_size(bytes));
	}
	return g_byte_array_free_to_bytes(joined);
}

/* How far the delta has come when one of its bases is deleted. */
enum stage {
	UNSENT,
	HELD,
	COMMITTED,
};

static void lose_base(enum stage stage, const char *base)
{
	g_autoptr(bucket) store = empty_store();
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	g_autoptr(GBytes) bytes = save_bases(repo);
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	struct ck_content content = write_chunk(claim, bytes, 0);

	if (stage == HELD)
		MUST(ck_writer_publish(repo->writer, &error));
	if (stage != COMMITTED)
		forget_and_compact(store, base, stage == UNSENT ? CK_HOUR : 0);
	MUST(commit_file(repo, "delta", claim, &content, &error));
	g_assert_cmpuint(first_copy(repo, &content).base_count, ==, CK_BASES_MAX);
	forget_and_compact(store, stage == COMMITTED ? base : NULL, 0);
	assert_readable(store, &content, bytes);
}

static void test_each_base(const void *stage)
{
	for (char base[] = "0"; *base < '0' + CK_BASES_MAX; ++*base)
		lose_base(GPOINTER_TO_INT(stage), base);
}

static struct ck_content save_version(ck_repo *repo, const char *path, uint8_t version)
{
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	struct ck_content content =
		write_chunk(claim, piece_bytes((struct piece){LARGE_FAMILY, version}), 0);

	MUST(commit_file(repo, path, claim, &content, &error));
	return content;
}

/* The base comes back as a delta, and so is too deep for the one that was made against it. */
static void test_base_returns_deeper(void)
{
	g_autoptr(bucket) store = empty_store();
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	GBytes *bytes = piece_bytes((struct piece){LARGE_FAMILY, 1});

	save_version(repo, "base", 0);
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	struct ck_content content = write_chunk(claim, bytes, 0);
	forget_and_compact(store, "base", 0);

	g_autoptr(ck_repo) other = host_new(store, NULL);
	save_version(other, "root", 2);
	struct ck_content base = save_version(other, "base", 0);
	g_assert_cmpuint(first_copy(other, &base).depth, ==, 1);

	MUST(commit_file(repo, "delta", claim, &content, &error));
	assert_readable(store, &content, bytes);
}

/* The list is still indexed, in a pack that is mostly live, but its chunks have gone. */
static void test_list_without_its_chunks(void)
{
	g_autoptr(bucket) store = empty_store();
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	g_autoptr(ck_claim) first = ck_claim_new(repo->writer);
	struct recipe recipe = {2, {{LARGE_FAMILY, 0}, {0, 0}}};
	struct ck_content content;

	MUST(recipe_write(first, &recipe, &content, &error));
	MUST(commit_file(repo, "first", first, &content, &error));
	g_assert_cmpuint(content.height, >, 0);

	/* A hold on the list alone keeps its pack. */
	g_autoptr(ck_claim) keeper = ck_claim_new(repo->writer);
	g_autoptr(GBytes) list = ck_reader_get_node(repo->reader, &content.id, NULL);
	MUST(ck_encode_node(keeper, list, &(struct ck_id){0}, &error));
	MUST(ck_writer_publish(repo->writer, &error));

	g_autoptr(ck_claim) second = ck_claim_new(repo->writer);
	ck_claim_trust(second, &content, ck_log_head(repo->data.log).epoch);
	forget_and_compact(store, "first", CK_HOUR);
	MUST(ck_log_refresh(repo->data.log, 0, &error));

	g_autoptr(GBytes) proof = NULL;
	g_assert_false(ck_claim_adopt(second, &content, &proof));
	MUST(commit_file(repo, "second", second, &content, &error));
	forget_and_compact(store, NULL, 0);

	g_autoptr(GBytes) bytes = recipe_bytes(&recipe);
	assert_readable(store, &content, bytes);
}

static void test_repair_of_a_held_pack(void)
{
	g_autoptr(bucket) store = empty_store();
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	GBytes *bytes = piece_bytes((struct piece){LARGE_FAMILY, 0});
	struct ck_content content = write_chunk(claim, bytes, 0);

	MUST(ck_writer_publish(repo->writer, &error));
	struct ck_chunk copy = first_copy(repo, &content);
	g_assert_true(g_tree_remove(store->objects, ck_pack_name(&copy.pack).text));

	g_autoptr(ck_repo) other = host_new(store, NULL);
	struct ck_verify_report report;
	MUST(ck_verify(other, &(struct ck_verify_options){.path = "", .repair = true}, &report,
		       &error));
	g_ptr_array_unref(report.damage);
	g_assert_cmpuint(report.packs_retired, ==, 1);
	FAILS_WITH(ESTALE, commit_file(repo, "saved", claim, &content, &error));

	g_autoptr(ck_claim) again = ck_claim_new(repo->writer);
	content = write_chunk(again, bytes, 0);
	MUST(commit_file(repo, "saved", again, &content, &error));
	assert_readable(store, &content, bytes);
}

static bool refuse(void *context, const struct ck_head *head, struct ck_commit *commit,
		   GError **error)
{
	return ck_fail(error, EROFS, "refused");
}

static void test_refused_writes_pile_up(void)
{
	g_autoptr(bucket) store = empty_store();
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	size_t size = 120 * CK_KIB;
	g_autofree uint8_t *noise = g_malloc(size);
	g_autoptr(GBytes) bytes = g_bytes_new_static(noise, size);
	struct menu menu = menu_of(0);

	for (size_t total = 0; total <= CK_COMMIT_MAX; total += size) {
		g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
		struct ck_proposal proposal = {&claim, 1, .build = refuse};

		ck_random_fill(noise, size);
		write_chunk(claim, bytes, 0);
		FAILS_WITH(EROFS, ck_writer_commit(repo->writer, &proposal, &error));
	}
	MUST(menu_save(repo, "saved", &menu, &error));

	g_autoptr(ck_repo) other = host_new(store, NULL);
	MUST(menu_compare_path(other, "saved", &menu, &error));
}

static bool overfill(void *context, const struct ck_head *head, struct ck_commit *commit,
		     GError **error)
{
	g_array_set_size(commit->deleted, CK_COMMIT_MAX / sizeof(struct ck_pack_id));
	memset(commit->deleted->data, 0, CK_COMMIT_MAX);
	return true;
}

static void test_commit_too_large_to_read(void)
{
	g_autoptr(bucket) store = empty_store();
	g_autoptr(ck_repo) repo = host_new(store, NULL);

	FAILS_WITH(EFBIG, ck_writer_commit(repo->writer, &(struct ck_proposal){.build = overfill},
					   &error));
	MUST(ck_writer_commit(repo->writer, &(struct ck_proposal){0}, &error));

	g_autoptr(ck_repo) other = host_new(store, NULL);
	g_assert_cmpuint(ck_log_head(other->data.log).seq, ==, 1);
}

int main(int argc, char **argv)
{
	fixture_init(&argc, &argv);
	g_test_add_data_func("/claims/bases/unsent", GINT_TO_POINTER(UNSENT), test_each_base);
	g_test_add_data_func("/claims/bases/held", GINT_TO_POINTER(HELD), test_each_base);
	g_test_add_data_func("/claims/bases/committed", GINT_TO_POINTER(COMMITTED), test_each_base);
	g_test_add_func("/claims/bases/deeper", test_base_returns_deeper);
	g_test_add_func("/claims/list-without-chunks", test_list_without_its_chunks);
	g_test_add_func("/claims/repair-of-held-pack", test_repair_of_a_held_pack);
	g_test_add_func("/claims/commit-size/refused-writes", test_refused_writes_pile_up);
	g_test_add_func("/claims/commit-size/too-large", test_commit_too_large_to_read);
	return g_test_run();
}
