#include "tests/unit/records.h"

#include "core/format/chunker.h"

static struct ck_id id_of(uint8_t byte)
{
	struct ck_id id;

	memset(&id, byte, sizeof(id));
	return id;
}

static struct ck_commit *make_commit(void)
{
	struct ck_commit *commit = ck_commit_new();
	struct ck_pack pack = {
		.id = {{1}}, .kind = CK_KIND_DATA, .size = 900, .trailer_offset = 800};
	struct ck_hold *hold = ck_hold_new(7);

	commit->seq = 1;
	commit->writer = 42;
	commit->time = 1234567890123456789;
	commit->root = id_of(2);
	commit->barrier = 99;
	commit->activity = (struct ck_activity){1, 2, 3};
	ck_commit_add_pack(commit, &pack, NULL);
	ck_pack_ids_add(commit->retired, &(struct ck_pack_id){{2}});
	ck_pack_ids_add(commit->deleted, &(struct ck_pack_id){{3}});
	ck_pack_ids_add(hold->packs, &pack.id);
	g_ptr_array_add(commit->holds, hold);
	g_array_append_vals(commit->released, &(uint64_t){8}, 1);
	commit->plan = ck_plan_new();
	commit->plan->id = 1;
	g_ptr_array_add(commit->plan->groups, g_array_copy(hold->packs));
	return commit;
}

static GBytes *sample_commit(void)
{
	g_autoptr(ck_commit) commit = make_commit();

	return encode_commit(commit);
}

static GBytes *sample_state(void)
{
	g_autoptr(ck_commit) commit = make_commit();
	g_autoptr(ck_state) state = ck_state_new();

	ck_state_apply(state, commit, &commit->root);
	return ck_state_encode(state);
}

static GBytes *sample_xattrs(void)
{
	GBytes *xattrs = NULL;
	struct ck_span value = ck_span_of_text("value");

	g_assert_true(ck_xattrs_set(&xattrs, "user.b", &value, NULL));
	g_assert_true(ck_xattrs_set(&xattrs, "user.a", &(struct ck_span){0}, NULL));
	return xattrs;
}

static ck_entry *add_entry(ck_node *node, const char *name, uint32_t mode)
{
	ck_entry *entry = ck_entry_new(name, mode);

	g_ptr_array_add(node->entries, entry);
	return entry;
}

static GBytes *sample_leaf(void)
{
	g_autoptr(ck_node) node = ck_node_new(0);
	ck_entry *checkpoint = add_entry(node, "checkpoint", S_IFDIR | 0755);
	ck_entry *file = add_entry(node, "file", S_IFREG | 04755);

	checkpoint->content.id = id_of(3);
	checkpoint->directory = (struct ck_directory){
		.children = 2,
		.totals = {.files = 2, .bytes = 300},
		.seal = {.state = CK_SEALED, .pinned = true, .time = 5, .files = 2},
	};
	file->content = (struct ck_content){id_of(4), CK_GIB, 2};
	file->mtime = (struct timespec){-1, 999999999};
	file->has_atime = true;
	file->xattrs = sample_xattrs();
	file->link_id = 9;
	add_entry(node, "link", S_IFLNK | 0777)->target = g_strdup("../file");
	add_entry(node, "null", S_IFCHR | 0666)->device = 259;
	return encode_node(node);
}

static GBytes *sample_branch(void)
{
	g_autoptr(ck_node) node = ck_node_new(1);

	add_entry(node, "a", 0)->content.id = id_of(5);
	add_entry(node, "m", 0)->content.id = id_of(6);
	return encode_node(node);
}

static const struct ck_chunk whole = {
	.id = {{1}}, .place = {5, 0, 70, 11}, .stored_size = 70, .similar = {1, 2}};
static const struct ck_chunk delta = {
	.id = {{2}},
	.place = {5, 70, 4000, 12},
	.stored_size = TRAILER_OFFSET - 70,
	.codec = CK_CODEC_DELTA,
	.depth = 1,
	.base_count = 2,
	.bases = {{{1}}, {{3}}},
};

static GBytes *encode_trailer(struct ck_chunk second)
{
	g_autoptr(GArray) chunks = g_array_new(false, false, sizeof(struct ck_chunk));

	g_array_append_val(chunks, whole);
	g_array_append_val(chunks, second);
	return ck_chunks_encode(chunks);
}

static GBytes *sample_trailer(void)
{
	return encode_trailer(delta);
}

static GBytes *sample_list(void)
{
	const struct ck_content parts[] = {{id_of(1), 10, 0}, {.size = 20}, {id_of(2), 70, 2}};

	return ck_list_encode(parts, G_N_ELEMENTS(parts));
}

static GBytes *sample_envelope(void)
{
	g_autofree char *text = g_strnfill(300, 'x');

	return ck_envelope_seal(plain_identity(), "name", ck_span_of_text(text));
}

static const struct sample {
	const char *name;
	GBytes *(*make)(void);
	enum record_kind kind;
	bool is_sequence; /* so that some of its prefixes are records too */
} samples[] = {
	{"commit", sample_commit, RECORD_COMMIT, false},
	{"state", sample_state, RECORD_STATE, false},
	{"leaf", sample_leaf, RECORD_NODE, true},
	{"branch", sample_branch, RECORD_NODE, true},
	{"trailer", sample_trailer, RECORD_TRAILER, false},
	{"list", sample_list, RECORD_LIST, false},
	{"xattrs", sample_xattrs, RECORD_XATTRS, true},
	{"envelope", sample_envelope, RECORD_ENVELOPE, false},
};

static void test_truncated_and_altered(const void *data)
{
	const struct sample *sample = data;
	g_autoptr(GBytes) record = sample->make();
	struct ck_span bytes = ck_span_of(record);
	g_autoptr(GBytes) same = recode(sample->kind, bytes);

	g_assert_true(same && g_bytes_equal(same, record));
	for (size_t size = 0; size < bytes.size; size++) {
		/* A copy, so that a sanitizer sees a read past its end. */
		g_autoptr(GBytes) prefix = g_bytes_new(bytes.bytes, size);
		g_autoptr(GBytes) accepted = recode(sample->kind, ck_span_of(prefix));

		g_assert_true(!accepted ||
			      (sample->is_sequence && g_bytes_equal(accepted, prefix)));
	}
	for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
		g_autofree uint8_t *altered = g_memdup2(bytes.bytes, bytes.size);

		altered[bit / 8] ^= 1 << bit % 8;
		g_autoptr(GBytes) accepted =
			recode(sample->kind, (struct ck_span){altered, bytes.size});
		g_assert_true(sample->kind != RECORD_ENVELOPE || !accepted ||
			      g_bytes_equal(accepted, record));
	}
}

static void assert_refused(enum record_kind kind, GBytes *record)
{
	g_assert_null(recode(kind, ck_span_of(record)));
	g_bytes_unref(record);
}

static void assert_entry_refused(ck_entry entry)
{
	g_autoptr(ck_node) node = ck_node_new(0);

	g_ptr_array_add(node->entries, ck_entry_copy(&entry, entry.name ? entry.name : "name"));
	assert_refused(RECORD_NODE, encode_node(node));
}

static void test_doctored_entries(void)
{
	g_autofree char *long_name = g_strnfill(CK_NAME_MAX + 1, 'n');
	g_autofree char *long_target = g_strnfill(CK_TARGET_MAX + 1, 't');
	char *names[] = {"", ".", "..", "a/b", "/", long_name};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		assert_entry_refused((ck_entry){.name = names[i], .mode = S_IFREG});
	assert_entry_refused((ck_entry){.mode = 0644});
	assert_entry_refused((ck_entry){.mode = S_IFLNK});
	assert_entry_refused((ck_entry){.mode = S_IFLNK, .target = long_target});
	assert_entry_refused((ck_entry){.mode = S_IFDIR, .link_id = 1});
	assert_entry_refused((ck_entry){.mode = S_IFREG, .mtime.tv_nsec = 1000000000});
	assert_entry_refused(
		(ck_entry){.mode = S_IFREG, .content = {id_of(1), CK_CHUNK_MAX + 1, 0}});
	assert_entry_refused((ck_entry){.mode = S_IFREG, .content.size = CK_CONTENT_SIZE_MAX + 1});
	assert_entry_refused(
		(ck_entry){.mode = S_IFREG, .content = {id_of(1), 1, CK_CONTENT_HEIGHT_MAX + 1}});
}

static void test_names_out_of_order(void)
{
	for (const char *const *second = (const char *[]){"a", "b", NULL}; *second; second++) {
		g_autoptr(ck_node) node = ck_node_new(0);

		add_entry(node, "b", S_IFREG);
		add_entry(node, *second, S_IFDIR);
		assert_refused(RECORD_NODE, encode_node(node));
	}
}

static void test_doctored_lists(void)
{
	const struct ck_content lists[][2] = {
		{{id_of(1), LIST_SIZE, 0}, {id_of(1), 1, 0}},
		{{id_of(1), LIST_SIZE, 0}, {.size = 0}},
		{{id_of(1), LIST_SIZE - 1, 3}, {id_of(1), 1, 0}},
		{{.size = LIST_SIZE - 1}, {.size = 1}},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		assert_refused(RECORD_LIST, ck_list_encode(lists[i], 2));
}

static void test_doctored_trailers(void)
{
	struct ck_chunk chunks[] = {delta, delta, delta, delta, delta};

	chunks[0].stored_size++;
	chunks[1].depth = 0;
	chunks[2].depth = CK_CHAIN_MAX + 1;
	chunks[3].place.size = CK_CHUNK_MAX + 1;
	chunks[4].place.offset = CK_HOME_SIZE - 1;
	for (size_t i = 0; i < G_N_ELEMENTS(chunks); i++)
		assert_refused(RECORD_TRAILER, encode_trailer(chunks[i]));
}

static void test_envelopes_are_bound(void)
{
	g_autoptr(ck_keys) keys = ck_keys_new((const uint8_t[CK_KEY_SIZE]){1});
	const struct ck_identity identities[] = {
		*plain_identity(), {{1}, plain_identity()->keys}, {{0}, keys}, {{1}, keys}};
	struct ck_span record = ck_span_of_text("record");

	for (size_t i = 0; i < G_N_ELEMENTS(identities); i++) {
		g_autoptr(GBytes) sealed = ck_envelope_seal(&identities[i], "a", record);
		struct ck_span envelope = ck_span_of(sealed);

		for (size_t j = 0; j < G_N_ELEMENTS(identities); j++) {
			g_autoptr(GBytes) opened =
				ck_envelope_open(&identities[j], "a", envelope, record.size, NULL);

			g_assert_cmpint(opened != NULL, ==, i == j);
		}
		g_assert_null(ck_envelope_open(&identities[i], "b", envelope, record.size, NULL));
		g_assert_null(
			ck_envelope_open(&identities[i], "a", envelope, record.size - 1, NULL));
	}
}

static GBytes *open_zeros(size_t size)
{
	g_autofree uint8_t *zeros = g_malloc0(size);
	g_autoptr(GBytes) envelope =
		ck_envelope_seal(plain_identity(), "a", (struct ck_span){zeros, size});

	g_assert_cmpuint(g_bytes_get_size(envelope), >=, size / 32);
	return ck_envelope_open(plain_identity(), "a", ck_span_of(envelope), size, NULL);
}

/* Readers refuse what expands too much, so writers must not make it. */
static void test_envelopes_expand_little(void)
{
	for (size_t size = 1; size <= CK_MIB; size *= 2) {
		g_autoptr(GBytes) record = open_zeros(size);

		g_assert_cmpuint(ck_span_of(record).size, ==, size);
	}
}

static void write_seed(const char *directory, const struct sample *sample)
{
	g_autofree char *path = g_build_filename(directory, sample->name, NULL);
	g_autoptr(GByteArray) seed = g_bytes_unref_to_array(sample->make());

	g_byte_array_prepend(seed, &(uint8_t){sample->kind}, 1);
	g_assert_true(g_file_set_contents(path, (char *)seed->data, seed->len, NULL));
}

int main(int argc, char **argv)
{
	if (argc == 3 && g_str_equal(argv[1], "--seeds")) {
		for (size_t i = 0; i < G_N_ELEMENTS(samples); i++)
			write_seed(argv[2], &samples[i]);
		return 0;
	}

	g_test_init(&argc, &argv, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
		g_autofree char *path = g_strconcat("/records/altered/", samples[i].name, NULL);

		g_test_add_data_func(path, &samples[i], test_truncated_and_altered);
	}
	g_test_add_func("/records/doctored/entries", test_doctored_entries);
	g_test_add_func("/records/doctored/order", test_names_out_of_order);
	g_test_add_func("/records/doctored/lists", test_doctored_lists);
	g_test_add_func("/records/doctored/trailers", test_doctored_trailers);
	g_test_add_func("/records/envelopes-are-bound", test_envelopes_are_bound);
	g_test_add_func("/records/envelopes-expand-little", test_envelopes_expand_little);
	return g_test_run();
}
