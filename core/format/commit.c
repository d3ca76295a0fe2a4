#include "core/format/commit.h"

/* hash | size of the envelope | envelope | inline packs */
#define ENVELOPE_OFFSET (CK_ID_SIZE + sizeof(uint32_t))

struct ck_hold *ck_hold_new(uint64_t id)
{
	struct ck_hold *hold = g_new(struct ck_hold, 1);

	*hold = (struct ck_hold){.id = id, .packs = ck_pack_ids_new()};
	return hold;
}

void ck_hold_free(void *hold)
{
	g_array_unref(((struct ck_hold *)hold)->packs);
	g_free(hold);
}

void ck_holds_encode(GByteArray *out, const GPtrArray *holds)
{
	ck_wire_put_number(out, holds->len);
	for (size_t i = 0; i < holds->len; i++) {
		const struct ck_hold *hold = holds->pdata[i];

		ck_wire_put_u64(out, hold->id);
		ck_wire_put_number(out, hold->renewed_at);
		ck_wire_put_array(out, hold->packs);
	}
}

void ck_holds_decode(struct ck_wire *in, GPtrArray *holds)
{
	for (size_t left = ck_wire_get_number(in, CK_HOLDS_MAX); left && !in->failed; left--) {
		struct ck_hold *hold = ck_hold_new(ck_wire_get_u64(in));

		hold->renewed_at = ck_wire_get_time(in);
		ck_wire_get_array(in, hold->packs);
		g_ptr_array_add(holds, hold);
	}
}

struct ck_plan *ck_plan_new(void)
{
	struct ck_plan *plan = g_new0(struct ck_plan, 1);

	plan->groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
	return plan;
}

static void *copy_group(const void *group, void *unused)
{
	return g_array_copy((GArray *)group);
}

struct ck_plan *ck_plan_copy(const struct ck_plan *plan)
{
	struct ck_plan *copy = g_memdup2(plan, sizeof(*plan));

	copy->groups = g_ptr_array_copy(plan->groups, copy_group, NULL);
	return copy;
}

void ck_plan_free(struct ck_plan *plan)
{
	if (plan)
		g_ptr_array_unref(plan->groups);
	g_free(plan);
}

void ck_plan_encode(GByteArray *out, const struct ck_plan *plan)
{
	ck_wire_put_number(out, plan->id);
	ck_wire_put_number(out, plan->scheduled_at);
	ck_wire_put_number(out, plan->finished_at);
	ck_wire_put_number(out, plan->group_count);
	ck_wire_put_number(out, plan->pack_count);
	ck_wire_put_number(out, plan->bytes);
	ck_wire_put_number(out, plan->gain);
	ck_wire_put_number(out, plan->drops_bases);
	ck_wire_put_number(out, plan->groups->len);
	for (size_t i = 0; i < plan->groups->len; i++)
		ck_wire_put_array(out, plan->groups->pdata[i]);
}

struct ck_plan *ck_plan_decode(struct ck_wire *in)
{
	struct ck_plan *plan = ck_plan_new();

	plan->id = ck_wire_get_number(in, UINT64_MAX);
	plan->scheduled_at = ck_wire_get_time(in);
	plan->finished_at = ck_wire_get_time(in);
	plan->group_count = ck_wire_get_number(in, UINT64_MAX);
	plan->pack_count = ck_wire_get_number(in, UINT64_MAX);
	plan->bytes = ck_wire_get_number(in, UINT64_MAX);
	plan->gain = ck_wire_get_number(in, UINT64_MAX);
	plan->drops_bases = ck_wire_get_number(in, 1);
	for (size_t left = ck_wire_get_count(in, sizeof(struct ck_pack_id)); left && !in->failed;
	     left--) {
		GArray *group = ck_pack_ids_new();

		ck_wire_get_array(in, group);
		ck_wire_require(in, group->len);
		g_ptr_array_add(plan->groups, group);
	}
	return plan;
}

void ck_activity_encode(GByteArray *out, const struct ck_activity *activity)
{
	ck_wire_put_number(out, activity->checkpoints);
	ck_wire_put_number(out, activity->deleted_bytes);
	ck_wire_put_number(out, activity->work_time);
}

struct ck_activity ck_activity_decode(struct ck_wire *in)
{
	struct ck_activity activity;

	activity.checkpoints = ck_wire_get_number(in, UINT64_MAX);
	activity.deleted_bytes = ck_wire_get_number(in, UINT64_MAX);
	activity.work_time = ck_wire_get_number(in, UINT64_MAX);
	return activity;
}

struct ck_commit *ck_commit_new(void)
{
	struct ck_commit *commit = g_new0(struct ck_commit, 1);

	commit->added = g_array_new(false, false, sizeof(struct ck_pack));
	commit->images = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	commit->retired = ck_pack_ids_new();
	commit->deleted = ck_pack_ids_new();
	commit->holds = g_ptr_array_new_with_free_func(ck_hold_free);
	commit->released = g_array_new(false, false, sizeof(uint64_t));
	return commit;
}

void ck_commit_free(struct ck_commit *commit)
{
	if (!commit)
		return;
	g_array_unref(commit->added);
	g_ptr_array_unref(commit->images);
	g_array_unref(commit->retired);
	g_array_unref(commit->deleted);
	g_ptr_array_unref(commit->holds);
	g_array_unref(commit->released);
	ck_plan_free(commit->plan);
	g_free(commit);
}

void ck_commit_add_pack(struct ck_commit *commit, const struct ck_pack *pack, GBytes *image)
{
	struct ck_pack added = *pack;

	added.commit = image ? commit->seq : 0;
	g_array_append_val(commit->added, added);
	if (image)
		g_ptr_array_add(commit->images, g_bytes_ref(image));
}

size_t ck_commit_inline_size(const struct ck_commit *commit)
{
	size_t size = 0;

	for (size_t i = 0; i < commit->images->len; i++)
		size += g_bytes_get_size(commit->images->pdata[i]);
	return size;
}

bool ck_commit_adds_pack(const struct ck_commit *commit, const struct ck_pack_id *id)
{
	for (size_t i = 0; i < commit->added->len; i++)
		if (ck_pack_id_equal(&g_array_index(commit->added, struct ck_pack, i).id, id))
			return true;
	return false;
}

struct ck_log_name ck_log_name(const char *folder, uint64_t seq)
{
	struct ck_log_name name;

	g_snprintf(name.text, sizeof(name.text), "%s/%016" G_GUINT64_FORMAT, folder, seq);
	return name;
}

bool ck_log_name_parse(const char *folder, const char *name, uint64_t *seq)
{
	const char *slash = strchr(name, '/');

	*seq = slash ? g_ascii_strtoull(slash + 1, NULL, 10) : 0;
	return *seq && *seq < INT64_MAX && g_str_equal(name, ck_log_name(folder, *seq).text);
}

static GByteArray *encode(const struct ck_commit *commit)
{
	GByteArray *out = g_byte_array_new();

	ck_wire_put_number(out, commit->seq);
	ck_wire_put(out, &commit->parent, sizeof(commit->parent));
	ck_wire_put_u64(out, commit->writer);
	ck_wire_put_number(out, commit->time);
	ck_wire_put(out, &commit->root, sizeof(commit->root));
	ck_wire_put_number(out, commit->added->len);
	for (size_t i = 0; i < commit->added->len; i++)
		ck_pack_encode(out, &g_array_index(commit->added, struct ck_pack, i));
	ck_wire_put_array(out, commit->retired);
	ck_wire_put_array(out, commit->deleted);
	ck_wire_put_number(out, commit->fold);
	ck_wire_put_number(out, commit->barrier);
	ck_holds_encode(out, commit->holds);
	ck_wire_put_number(out, commit->released->len);
	for (size_t i = 0; i < commit->released->len; i++)
		ck_wire_put_u64(out, g_array_index(commit->released, uint64_t, i));
	ck_wire_put_number(out, commit->plan != NULL);
	if (commit->plan)
		ck_plan_encode(out, commit->plan);
	ck_wire_put_number(out, commit->finished_plan);
	ck_activity_encode(out, &commit->activity);
	ck_wire_put_number(out, commit->survey_time);
	return out;
}

static void get_added(struct ck_wire *in, struct ck_commit *commit, uint32_t images_offset)
{
	for (size_t left = ck_wire_get_count(in, sizeof(struct ck_pack_id)); left; left--) {
		struct ck_pack pack = ck_pack_decode(in);

		ck_wire_require(in,
				!pack.retired_at && (!pack.commit || pack.commit == commit->seq));
		if (pack.commit) {
			pack.commit_offset = images_offset;
			images_offset += pack.size;
			ck_wire_require(in, images_offset <= CK_COMMIT_MAX);
		}
		g_array_append_val(commit->added, pack);
	}
}

struct ck_commit *ck_commit_decode(struct ck_span record, uint32_t images_offset, GError **error)
{
	g_autoptr(ck_commit) commit = ck_commit_new();
	struct ck_wire in = {.rest = record};

	commit->seq = ck_wire_get_number(&in, INT64_MAX);
	ck_wire_get(&in, &commit->parent, sizeof(commit->parent));
	commit->writer = ck_wire_get_u64(&in);
	commit->time = ck_wire_get_time(&in);
	ck_wire_get(&in, &commit->root, sizeof(commit->root));
	get_added(&in, commit, images_offset);
	ck_wire_get_array(&in, commit->retired);
	ck_wire_get_array(&in, commit->deleted);
	commit->fold = ck_wire_get_number(&in, 1);
	commit->barrier = ck_wire_get_number(&in, CK_BIRTH_MAX);
	ck_holds_decode(&in, commit->holds);
	for (size_t left = ck_wire_get_number(&in, CK_HOLDS_MAX); left; left--)
		g_array_append_vals(commit->released, &(uint64_t){ck_wire_get_u64(&in)}, 1);
	if (ck_wire_get_number(&in, 1))
		commit->plan = ck_plan_decode(&in);
	commit->finished_plan = ck_wire_get_number(&in, UINT64_MAX);
	commit->activity = ck_activity_decode(&in);
	commit->survey_time = ck_wire_get_time(&in);
	return ck_wire_finish(&in, error) ? g_steal_pointer(&commit) : NULL;
}

static struct ck_id hash_object(const struct ck_identity *identity, struct ck_span object)
{
	return ck_keys_identify(identity->keys, object.bytes + CK_ID_SIZE,
				object.size - CK_ID_SIZE);
}

GBytes *ck_commit_seal(const struct ck_identity *identity, const struct ck_commit *commit)
{
	g_autoptr(GByteArray) record = encode(commit);
	g_autoptr(GBytes) envelope = ck_envelope_seal(
		identity, ck_log_name(CK_LOG, commit->seq).text, ck_span_of_array(record));
	GByteArray *object = g_byte_array_set_size(g_byte_array_new(), CK_ID_SIZE);

	ck_wire_put_u32(object, g_bytes_get_size(envelope));
	ck_wire_put(object, ck_span_of(envelope).bytes, g_bytes_get_size(envelope));
	for (size_t i = 0; i < commit->images->len; i++) {
		struct ck_span image = ck_span_of(commit->images->pdata[i]);

		ck_wire_put(object, image.bytes, image.size);
	}
	struct ck_id hash = hash_object(identity, ck_span_of_array(object));
	memcpy(object->data, &hash, sizeof(hash));
	return g_byte_array_free_to_bytes(object);
}

struct ck_commit *ck_commit_open(const struct ck_identity *identity, uint64_t seq, GBytes *object,
				 GError **error)
{
	struct ck_log_name name = ck_log_name(CK_LOG, seq);
	struct ck_wire in = {.rest = ck_span_of(object)};
	struct ck_id claimed;

	ck_wire_get(&in, &claimed, sizeof(claimed));
	size_t size = ck_wire_get_u32(&in);
	if (in.failed || size > in.rest.size ||
	    !ck_id_equal(&claimed, hash_object(identity, ck_span_of(object)).bytes)) {
		g_set_error(error, CK_ERROR, EBADMSG, "%s is damaged", name.text);
		return NULL;
	}

	g_autoptr(GBytes) record = ck_envelope_open(
		identity, name.text, (struct ck_span){in.rest.bytes, size}, CK_COMMIT_MAX, error);
	if (!record)
		return NULL;

	struct ck_commit *commit =
		ck_commit_decode(ck_span_of(record), ENVELOPE_OFFSET + size, error);
	if (!commit)
		g_prefix_error(error, "%s: ", name.text);
	return commit;
}
