/* Directories and chunk lists under random edits, against models. */
#include "core/data/commit.h"
#include "core/data/extents.h"
#include "core/data/nodes.h"
#include "core/data/stream.h"
#include "core/tree/build.h"
#include "tests/sim/fixture.h"

#define NAMES 20000
#define SEEDS 3

/* For each name in order, the size of its file, or 0 if it is absent. */
struct directory {
	ck_entry *entry;
	uint32_t sizes[NAMES];
};

struct name {
	char text[CK_NAME_MAX + 1];
};

/* Long names make a tall tree of few entries. */
static struct name name_of(size_t number)
{
	struct name name;

	g_snprintf(name.text, sizeof(name.text), "%06zu%0*d", number, (int)(number * 7 % 240), 0);
	return name;
}

static ck_entry *entry_of(size_t number, uint32_t size)
{
	ck_entry *entry = ck_entry_new(name_of(number).text, S_IFREG | 0644);

	entry->content.size = size;
	return entry;
}

struct editing {
	ck_repo *repo;
	struct ck_id *top;
	GArray *edits;
	size_t bytes;
};

static bool commit_edits(void *context, const struct ck_head *head, struct ck_commit *commit,
			 GError **error)
{
	struct editing *editing = context;
	g_autoptr(ck_nodes) nodes = ck_nodes_new(editing->repo->writer);

	if (!ck_tree_edit(editing->repo->tree, editing->top, (struct ck_edit *)editing->edits->data,
			  editing->edits->len, &(struct ck_node_sink){ck_nodes_put, nodes}, error))
		return false;
	editing->bytes = ck_nodes_size(nodes);
	return ck_nodes_attach(nodes, commit, error);
}

/* Touches one name in `spread` of a range, and removes one of those in `removing`. */
struct sweep {
	size_t start, end;
	unsigned spread, removing;
};

/* Returns about how many bytes were written. */
static size_t edit(ck_repo *repo, struct directory *directory, struct sweep sweep)
{
	g_autoptr(GPtrArray) entries = ck_entries_new();
	g_autoptr(GArray) edits = g_array_new(false, false, sizeof(struct ck_edit));
	struct editing editing = {repo, &directory->entry->content.id, edits, 0};

	for (size_t i = sweep.start; i < sweep.end; i++) {
		if (!world_one_in(sweep.spread))
			continue;
		directory->sizes[i] = world_one_in(sweep.removing) ? 0 : 1 + world_below(1000);

		ck_entry *entry = entry_of(i, directory->sizes[i]);
		struct ck_edit one = {entry->name, directory->sizes[i] ? entry : NULL};
		g_ptr_array_add(entries, entry);
		g_array_append_val(edits, one);
	}
	MUST(ck_writer_commit(repo->writer,
			      &(struct ck_proposal){.build = commit_edits, .context = &editing},
			      &error));
	return editing.bytes;
}

static void check_page(ck_tree *tree, const struct directory *directory, size_t first, size_t most)
{
	g_autoptr(GPtrArray) page = ck_tree_list(tree, directory->entry,
						 first ? name_of(first - 1).text : "", most, NULL);
	size_t seen = 0;

	for (size_t i = first; i < NAMES && seen < most; i++) {
		if (!directory->sizes[i])
			continue;
		g_assert_cmpuint(seen, <, page->len);

		const ck_entry *entry = page->pdata[seen++];
		g_assert_true(g_str_equal(entry->name, name_of(i).text));
		g_assert_cmpuint(entry->content.size, ==, directory->sizes[i]);
	}
	g_assert_cmpuint(seen, ==, page->len);
}

static void check_directory(ck_tree *tree, const struct directory *directory)
{
	check_page(tree, directory, 0, SIZE_MAX);
	for (int i = 0; i < 50; i++) {
		size_t number = world_below(NAMES);
		g_autoptr(ck_entry) entry =
			ck_tree_child(tree, directory->entry, name_of(number).text, NULL);

		g_assert_cmpuint(entry ? entry->content.size : 0, ==, directory->sizes[number]);
		check_page(tree, directory, number, 1 + world_below(100));
	}
}

static void edit_at_random(uint64_t seed)
{
	world_reset(seed);

	g_autoptr(bucket) store = repository_new(NULL);
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	g_autoptr(ck_entry) entry = ck_entry_new("", S_IFDIR);
	g_autofree struct directory *directory = g_new0(struct directory, 1);

	directory->entry = entry;
	edit(repo, directory, (struct sweep){0, NAMES, 2, 0});
	g_autoptr(ck_node) top = ck_tree_node(repo->tree, &entry->content.id, -1, NULL);
	g_assert_cmpuint(top->height, >=, 2);
	g_assert_cmpuint(edit(repo, directory, (struct sweep){777, 778, 1, 0}), <, 16 * CK_KIB);

	for (int round = 0; round < 25; round++) {
		size_t start = world_below(NAMES), size = world_below(NAMES - start) + 1;

		edit(repo, directory,
		     (struct sweep){start, start + (size >> world_below(8)),
				    world_one_in(2) ? 1 : 1 + world_below(200), world_below(3)});
		check_directory(repo->tree, directory);
	}

	g_autoptr(ck_repo) other = host_new(store, NULL);
	check_directory(other->tree, directory);
	edit(other, directory, (struct sweep){0, NAMES, 1, 1});
	g_assert_true(ck_id_is_zero(&entry->content.id));
}

static void test_directory_edits(void)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++)
		edit_at_random(seed);
}

/* Returns the bytes uploaded for a directory of all names but one. */
static uint64_t fill(ck_repo *repo, size_t absent)
{
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	g_autoptr(GPtrArray) files = ck_entries_new();
	g_autofree char *path = g_strdup_printf("without-%zu", absent);

	for (size_t i = NAMES; i-- > 0;)
		if (i != absent)
			g_ptr_array_add(files, entry_of(i, i));
	MUST(files_commit(repo, path, claim, files, &error));
	return ck_claim_counters(claim).uploaded;
}

static void test_similar_directories_share_nodes(void)
{
	world_reset(0);

	g_autoptr(bucket) store = repository_new(NULL);
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	uint64_t whole = fill(repo, 10);

	g_assert_cmpuint(fill(repo, NAMES / 2), <, whole / 10);
	MUST(repository_verify(repo, &error));
}

struct file {
	struct ck_content content;
	GByteArray *bytes;
};

/* Short runs between holes, since each makes a chunk. */
static void append_runs(ck_stream *stream, GByteArray *model, size_t count)
{
	while (count--) {
		uint8_t bytes[40] = {0};
		size_t size = 1 + world_below(sizeof(bytes)), hole = 1 + world_below(3);

		for (size_t i = 0; i < size; i++)
			bytes[i] = world_below(256);
		MUST(ck_stream_write(stream, bytes, size, &error) &&
		     ck_stream_hole(stream, hole, &error));
		g_byte_array_append(model, bytes, size);
		g_byte_array_append(model, (uint8_t[3]){0}, hole);
	}
}

static void append_range(ck_stream *stream, GByteArray *model, const struct file *old,
			 size_t offset, size_t size)
{
	MUST(ck_stream_reuse(stream, &old->content, offset, size, &error));
	g_byte_array_append(model, old->bytes->data + offset, size);
}

static void check_range(ck_repo *repo, const struct file *file, size_t offset, size_t size)
{
	g_autoptr(GPtrArray) pieces = NULL;
	size_t end = MIN(offset + size, file->bytes->len);

	MUST((pieces = ck_extents_read(repo->reader, &file->content, offset, size, &error)));
	for (size_t i = 0; i < pieces->len; i++) {
		struct ck_span piece = ck_span_of(pieces->pdata[i]);

		g_assert_cmpuint(offset + piece.size, <=, end);
		g_assert_cmpmem(piece.bytes, piece.size, file->bytes->data + offset, piece.size);
		offset += piece.size;
	}
	g_assert_cmpuint(offset, ==, end);
}

/* Replaces a range of the file with new runs. Returns the bytes uploaded. */
static uint64_t splice_runs(ck_repo *repo, struct file *file, size_t runs)
{
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	g_autoptr(ck_stream) stream = ck_stream_new(claim);
	GByteArray *model = g_byte_array_new();
	size_t size = file->bytes->len, cut = world_one_in(8) ? size : world_below(size + 1);
	size_t resume = cut + world_below(MIN(size - cut, 3000) + 1);

	ck_claim_trust(claim, &file->content, ck_log_head(repo->data.log).epoch);
	if (cut)
		append_range(stream, model, file, 0, cut);
	append_runs(stream, model, runs);
	if (resume < size)
		append_range(stream, model, file, resume, size - resume);
	MUST(ck_stream_finish(stream, &file->content, &error) &&
	     ck_writer_publish(repo->writer, &error));
	g_byte_array_unref(file->bytes);
	file->bytes = model;
	g_assert_cmpuint(file->content.size, ==, model->len);
	return ck_claim_counters(claim).uploaded;
}

static void splice_at_random(uint64_t seed)
{
	world_reset(seed);

	g_autoptr(bucket) store = repository_new(NULL);
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	struct file file = {.bytes = g_byte_array_new()};
	uint64_t whole = splice_runs(repo, &file, 4000);

	g_assert_cmpuint(file.content.height, >=, 2);
	for (int round = 0; round < 200; round++) {
		g_assert_cmpuint(splice_runs(repo, &file, world_below(5)), <, whole / 4);
		check_range(repo, &file, world_below(file.bytes->len), world_below(5000));
	}
	g_assert_cmpuint(file.content.height, <=, 4);

	g_autoptr(ck_repo) other = host_new(store, NULL);
	check_range(other, &file, 0, file.bytes->len + 1);
	g_byte_array_unref(file.bytes);
}

static void test_splices(void)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++)
		splice_at_random(seed);
}

int main(int argc, char **argv)
{
	fixture_init(&argc, &argv);
	g_test_add_func("/tree/edits", test_directory_edits);
	g_test_add_func("/tree/sharing", test_similar_directories_share_nodes);
	g_test_add_func("/lists/splices", test_splices);
	return g_test_run();
}
