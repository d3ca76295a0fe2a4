/* Every kind of stored record, for the tests and the fuzzer. */
#pragma once
#include "core/format/node.h"
#include "core/format/state.h"
#include "core/format/xattrs.h"

#define RECORD_LIMIT (4 * CK_MIB)

/* Decodes a record and encodes the result. NULL if it is refused. */
typedef GBytes *recode_fn(struct ck_span record);

static inline const struct ck_identity *plain_identity(void)
{
	static struct ck_identity identity;

	if (!identity.keys)
		identity.keys = ck_keys_new(NULL);
	return &identity;
}

/* What the envelope of a commit's object holds. */
static inline GBytes *encode_commit(const struct ck_commit *commit)
{
	g_autoptr(GBytes) object = ck_commit_seal(plain_identity(), commit);
	struct ck_wire in = {.rest = ck_span_of(object)};

	ck_wire_get(&in, &(struct ck_id){0}, CK_ID_SIZE);
	in.rest.size = ck_wire_get_u32(&in);
	return ck_envelope_open(plain_identity(), ck_log_name(CK_LOG, commit->seq).text, in.rest,
				CK_COMMIT_MAX, NULL);
}

static inline GBytes *encode_node(const ck_node *node)
{
	GByteArray *out = g_byte_array_new();

	ck_wire_put_number(out, node->height);
	for (size_t i = 0; i < node->entries->len; i++)
		ck_node_encode_entry(out, node->height, node->entries->pdata[i]);
	return g_byte_array_free_to_bytes(out);
}

static inline GBytes *recode_commit(struct ck_span record)
{
	g_autoptr(ck_commit) commit = ck_commit_decode(record, 0, NULL);
	g_autoptr(ck_state) state = ck_state_new();
	if (!commit)
		return NULL;

	/* No commit may lead to a state that cannot be read back. */
	ck_state_apply(state, commit, &commit->parent);
	g_autoptr(GBytes) base = ck_state_encode(state);
	g_autoptr(ck_state) copy = ck_state_decode(ck_span_of(base), NULL);
	g_assert_nonnull(copy);
	return encode_commit(commit);
}

static inline GBytes *recode_state(struct ck_span record)
{
	g_autoptr(ck_state) state = ck_state_decode(record, NULL);

	return state ? ck_state_encode(state) : NULL;
}

static inline GBytes *recode_node(struct ck_span record)
{
	g_autoptr(ck_node) node = ck_node_decode(record, NULL);

	return node ? encode_node(node) : NULL;
}

/* A trailer and a list must add up to a size that is stored elsewhere. */
#define TRAILER_OFFSET 100
#define LIST_SIZE 100

static inline GBytes *recode_trailer(struct ck_span record)
{
	g_autoptr(GArray) chunks =
		ck_chunks_decode(record, &(struct ck_pack){.trailer_offset = TRAILER_OFFSET}, NULL);

	return chunks ? ck_chunks_encode(chunks) : NULL;
}

static inline GBytes *recode_list(struct ck_span record)
{
	g_autoptr(GArray) parts =
		ck_list_decode(record, &(struct ck_content){.size = LIST_SIZE, .height = 3}, NULL);

	return parts ? ck_list_encode((struct ck_content *)parts->data, parts->len) : NULL;
}

static inline GBytes *recode_xattrs(struct ck_span record)
{
	struct ck_wire cursor = {.rest = record};
	GBytes *xattrs = NULL;

	if (record.size > CK_XATTRS_MAX || !ck_xattrs_are_valid(record))
		return NULL;
	for (struct ck_xattr xattr; ck_xattrs_next(&cursor, &xattr);)
		g_assert_true(ck_xattrs_set(&xattrs, xattr.name, &xattr.value, NULL));
	return xattrs;
}

static inline GBytes *recode_envelope(struct ck_span envelope)
{
	g_autoptr(GBytes) record =
		ck_envelope_open(plain_identity(), "name", envelope, RECORD_LIMIT, NULL);

	return record ? ck_envelope_seal(plain_identity(), "name", ck_span_of(record)) : NULL;
}

enum record_kind {
	RECORD_COMMIT,
	RECORD_STATE,
	RECORD_NODE,
	RECORD_TRAILER,
	RECORD_LIST,
	RECORD_XATTRS,
	RECORD_ENVELOPE,
	RECORD_KINDS,
};

/* Whatever is accepted must encode to something that is accepted, and means the same. */
static inline GBytes *recode(enum record_kind kind, struct ck_span record)
{
	static recode_fn *const recoders[RECORD_KINDS] = {
		recode_commit, recode_state,  recode_node,     recode_trailer,
		recode_list,   recode_xattrs, recode_envelope,
	};
	GBytes *once = recoders[kind](record);
	g_autoptr(GBytes) twice = once ? recoders[kind](ck_span_of(once)) : NULL;

	g_assert_true(!once || (twice && g_bytes_equal(once, twice)));
	return once;
}
