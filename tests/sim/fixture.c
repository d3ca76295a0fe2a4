#include "tests/sim/fixture.h"

#include "core/data/extents.h"
#include "core/data/stream.h"
#include "core/ops/assembly.h"
#include "core/ops/verify.h"
#include "core/tree/build.h"

#define SMALL_PIECE (2 * CK_KIB + 100)
#define LARGE_PIECE (130 * CK_KIB)

static void note(const char *domain, GLogLevelFlags level, const char *message, void *unused)
{
	world_trace("%s", message);
}

void fixture_init(int *argc, char ***argv)
{
	g_test_init(argc, argv, NULL);
	g_log_set_handler(G_LOG_DOMAIN, G_LOG_LEVEL_MESSAGE | G_LOG_LEVEL_DEBUG, note, NULL);
}

void must(bool succeeded, GError **error)
{
	if (!succeeded)
		world_fail("%s", *error ? (*error)->message : "a call failed without an error");
}

static struct ck_repo_options plain_options(const struct ck_repo_options *options)
{
	return options ? (struct ck_repo_options){.secret = options->secret}
		       : (struct ck_repo_options){0};
}

bucket *repository_new(const struct ck_repo_options *options)
{
	struct ck_repo_options plain = plain_options(options);
	bucket *store = bucket_new();

	MUST(ck_repo_init_on(bucket_connect(store, NULL), &plain, &error));
	return store;
}

ck_repo *host_new(bucket *store, const struct ck_repo_options *options)
{
	struct ck_repo_options plain = plain_options(options);
	ck_repo *repo = NULL;

	MUST((repo = ck_repo_open_on(bucket_connect(store, NULL), &plain, &error)));
	return repo;
}

static void scramble(uint8_t *bytes, size_t size, uint32_t seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);

	for (size_t i = 0; i < size; i++)
		bytes[i] = g_rand_int(random);
}

GBytes *piece_bytes(struct piece piece)
{
	static GBytes *made[FAMILIES + 1][VERSIONS];
	GBytes **bytes = &made[piece.family][piece.version];

	if (!*bytes) {
		size_t size = piece.family == LARGE_FAMILY ? LARGE_PIECE : SMALL_PIECE;
		uint8_t *start = g_malloc(size);

		scramble(start, size, piece.family);
		scramble(start + 100 + (size_t)100 * piece.version, 100, 1000 + piece.version);
		*bytes = g_bytes_new_take(start, size);
	}
	return *bytes;
}

GBytes *recipe_bytes(const struct recipe *recipe)
{
	GByteArray *all = g_byte_array_new();

	for (size_t i = 0; i < recipe->count; i++) {
		struct ck_span piece = ck_span_of(piece_bytes(recipe->pieces[i]));

		ck_wire_put(all, piece.bytes, piece.size);
		ck_wire_put(all, "", 1);
	}
	return g_byte_array_free_to_bytes(all);
}

bool piece_write(void *stream, struct piece piece, GError **error)
{
	struct ck_span bytes = ck_span_of(piece_bytes(piece));

	return ck_stream_write(stream, bytes.bytes, bytes.size, error) &&
	       ck_stream_hole(stream, 1, error);
}

bool recipe_write(ck_claim *claim, const struct recipe *recipe, struct ck_content *content,
		  GError **error)
{
	g_autoptr(ck_stream) stream = ck_stream_new(claim);

	for (size_t i = 0; i < recipe->count; i++)
		if (!piece_write(stream, recipe->pieces[i], error))
			return false;
	return ck_stream_finish(stream, content, error);
}

struct menu menu_of(uint8_t version)
{
	return (struct menu){
		3,
		{{2, {{0, version}, {1, 0}}}, {1, {{LARGE_FAMILY, version}}}, {1, {{2, version}}}}};
}

ck_entry *file_new(size_t number, const struct ck_content *content)
{
	ck_entry *file = ck_entry_new((char[]){(char)('0' + number), 0}, S_IFREG | 0644);

	file->content = *content;
	return file;
}

bool files_commit(ck_repo *repo, const char *path, ck_claim *claim, GPtrArray *files,
		  GError **error)
{
	g_autoptr(ck_entry) top = ck_entry_new("", S_IFDIR | 0755);

	return ck_tree_fill(repo->tree, claim, top, files, error) &&
	       ck_assembly_commit(repo, path, top, claim, CK_THEN_SEAL, 0, error);
}

bool menu_save(ck_repo *repo, const char *path, const struct menu *menu, GError **error)
{
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	g_autoptr(GPtrArray) files = ck_entries_new();

	for (size_t i = 0; i < menu->count; i++) {
		struct ck_content content;

		if (!recipe_write(claim, &menu->files[i], &content, error))
			return false;
		g_ptr_array_add(files, file_new(i, &content));
	}
	return files_commit(repo, path, claim, files, error);
}

static bool write_in_place(ck_repo *repo, const char *directory, size_t number,
			   const struct recipe *recipe, GError **error)
{
	g_autoptr(ck_entry) empty = file_new(number, &(struct ck_content){0});
	g_autofree char *path = ck_path_join(directory, empty->name);
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	struct ck_change open = {
		.kind = CK_CREATE, .flags = CK_MAKE_PARENTS, .path = path, .entry = empty};
	struct ck_change close = {.kind = CK_WRITE, .path = path, .claim = claim};

	return ck_txn_post(repo->txn, &open, error) &&
	       recipe_write(claim, recipe, &close.content, error) &&
	       ck_txn_apply(repo->txn, &close, error);
}

bool menu_save_by_rename(ck_repo *repo, const char *path, const struct menu *menu, GError **error)
{
	g_autofree char *temporary = g_strconcat(path, ".tmp", NULL);
	struct ck_change rename = {.kind = CK_RENAME,
				   .flags = CK_THEN_SEAL | CK_EXCLUSIVE,
				   .path = temporary,
				   .destination = path};

	for (size_t i = 0; i < menu->count; i++)
		if (!write_in_place(repo, temporary, i, &menu->files[i], error))
			return false;
	return ck_txn_apply(repo->txn, &rename, error);
}

GBytes *content_read(ck_repo *repo, const struct ck_content *content, GError **error)
{
	g_autoptr(GPtrArray) pieces =
		ck_extents_read(repo->reader, content, 0, content->size, error);
	if (!pieces)
		return NULL;

	GByteArray *all = g_byte_array_sized_new(content->size);
	for (size_t i = 0; i < pieces->len; i++)
		ck_wire_put(all, ck_span_of(pieces->pdata[i]).bytes,
			    g_bytes_get_size(pieces->pdata[i]));
	return g_byte_array_free_to_bytes(all);
}

bool menu_compare(ck_repo *repo, ck_entry *directory, const struct menu *menu, GError **error)
{
	g_autoptr(GPtrArray) files = ck_tree_list(repo->tree, directory, "", SIZE_MAX, error);
	if (!files)
		return false;
	if (files->len != menu->count)
		world_fail("%s has %u files, not %zu", directory->name, files->len, menu->count);

	for (size_t i = 0; i < files->len; i++) {
		g_autoptr(GBytes) wanted = recipe_bytes(&menu->files[i]);
		g_autoptr(GBytes) read =
			content_read(repo, &((ck_entry *)files->pdata[i])->content, error);

		if (!read)
			return false;
		if (!g_bytes_equal(read, wanted))
			world_fail("%s/%zu has the wrong bytes", directory->name, i);
	}
	return true;
}

bool menu_compare_path(ck_repo *repo, const char *path, const struct menu *menu, GError **error)
{
	g_autoptr(ck_entry) directory = ck_txn_find(repo->txn, path, error);

	return directory && menu_compare(repo, directory, menu, error);
}

bool repository_verify(ck_repo *repo, GError **error)
{
	struct ck_verify_report report;

	if (!ck_verify(repo, &(struct ck_verify_options){.path = "", .read_share = 1}, &report,
		       error))
		return false;

	g_autoptr(GPtrArray) damage = report.damage;
	const struct ck_damage *first = damage->len ? damage->pdata[0] : NULL;
	return !first || ck_fail(error, EBADMSG, "verify: %s: %s",
				 first->path ? first->path : "an object", first->problem);
}

struct ck_compact_options compact_at_once(void)
{
	struct ck_compact_options options = ck_compact_defaults();

	options.keep_deleted = options.grace = options.keep_unfinished = 0;
	return options;
}

bool compact_with(ck_repo *repo, struct ck_compact_options options, GError **error)
{
	return ck_compact(repo, &options, &(struct ck_compact_report){0}, error);
}

bool forget(ck_repo *repo, const char *path, GError **error)
{
	return ck_txn_apply(repo->txn, &(struct ck_change){.kind = CK_FORGET, .path = path}, error);
}
