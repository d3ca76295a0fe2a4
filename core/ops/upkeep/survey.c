#include "core/ops/upkeep/survey.h"

#include "core/ops/upkeep/marks.h"

#define RESTARTS_MAX 16

/* The same bytes can be a file's data, a list and a directory node, so each role has its flag. */
enum {
	WALKED_AS_LIST = 1 << 3,
	WALKED_AS_DIRECTORY = 1 << 4,
	SEARCHED_FOR_NEWEST = 1 << 5,
};

struct ck_survey {
	ck_repo *repo;
	size_t memory;
	struct ck_progress *progress;
	ck_marks *marks;      /* NULL unless every walk so far ran to its end */
	struct ck_head start; /* its epoch goes up with each retirement that followed the marks */
	uint64_t fold_seq;
	unsigned database_losses;
	uint64_t kept_bytes, trash_bytes;
	int64_t trash_horizon;

	/* Of the walk under way. */
	ck_resolver *resolver;
	uint8_t flags;
	bool in_trash;
};

ck_survey *ck_survey_new(ck_repo *repo, size_t memory, struct ck_progress *progress)
{
	ck_survey *survey = g_new(ck_survey, 1);

	*survey = (ck_survey){.repo = repo, .memory = memory, .progress = progress};
	return survey;
}

void ck_survey_reset(ck_survey *survey)
{
	g_clear_pointer(&survey->marks, ck_marks_free);
	survey->kept_bytes = survey->trash_bytes = 0;
}

static uint64_t last_fold(const ck_survey *survey)
{
	CK_STATE(state, survey->repo->data.log);
	return state->fold_seq;
}

void ck_survey_cover_all_packs(ck_survey *survey)
{
	if (survey->fold_seq != last_fold(survey))
		ck_survey_reset(survey);
}

void ck_survey_note_retirement(ck_survey *survey)
{
	survey->start.epoch++;
}

void ck_survey_free(ck_survey *survey)
{
	if (survey)
		ck_survey_reset(survey);
	g_free(survey);
}

void ck_survey_ignore_trash(ck_survey *survey, int64_t before)
{
	survey->trash_horizon = before;
}

uint8_t ck_survey_marks(ck_survey *survey, const struct ck_chunk *copy)
{
	return ck_marks_get(survey->marks, copy);
}

uint64_t ck_survey_trash_bytes(const ck_survey *survey)
{
	return survey->trash_bytes;
}

static uint8_t mark_copy(ck_survey *survey, const struct ck_chunk *copy, uint8_t flags)
{
	uint8_t before = ck_marks_add(survey->marks, copy, flags | CK_MARK_KEPT);

	if (before & CK_MARK_KEPT)
		return before;
	survey->kept_bytes += copy->stored_size;
	for (size_t i = 0; i < copy->base_count; i++)
		mark_copy(survey, ck_resolver_find(survey->resolver, &copy->bases[i]), 0);
	return before;
}

static bool renew_resolver(ck_survey *survey, GError **error)
{
	const struct ck_data *data = &survey->repo->data;

	ck_resolver_free(survey->resolver);
	survey->resolver = ck_resolver_new(data->index, data->log, CK_LIVE_PACKS);
	return ck_index_sync(data->index, CK_KIND_DATA, error);
}

/* Sets *walked if the chunk had the flag `role` already. */
static bool mark(ck_survey *survey, const struct ck_id *id, uint8_t role, bool *walked,
		 GError **error)
{
	ck_log *log = survey->repo->data.log;

	ck_resolver_shed(survey->resolver);
	const struct ck_chunk *copy = ck_resolver_find(survey->resolver, id);
	/* A fold may have moved it to a pack that the index, or even our log, has yet to read. */
	if (!copy && !ck_log_recheck(log, error))
		return false;
	for (uint64_t version = 0; !copy && version != ck_log_head(log).pack_version;) {
		version = ck_log_head(log).pack_version;
		if (!renew_resolver(survey, error))
			return false;
		copy = ck_resolver_find(survey->resolver, id);
	}
	if (!copy)
		return ck_fail(error, EBADMSG, "chunk %.16s is missing", ck_id_hex(id).text);
	*walked = mark_copy(survey, copy, survey->flags | role) & role;
	return ck_progress_check(survey->progress, error);
}

static bool mark_content(ck_survey *survey, const struct ck_content *content, GError **error)
{
	bool walked;

	if (ck_id_is_zero(&content->id))
		return true;
	if (!mark(survey, &content->id, content->height ? WALKED_AS_LIST : 0, &walked, error))
		return false;
	if (walked || !content->height)
		return true;

	g_autoptr(GArray) parts = ck_reader_get_list(survey->repo->reader, content, error);
	for (size_t i = 0; parts && i < parts->len; i++)
		if (!mark_content(survey, &g_array_index(parts, struct ck_content, i), error))
			return false;
	return parts;
}

static bool mark_node(ck_survey *survey, const struct ck_id *id, int height, unsigned depth,
		      GError **error)
{
	bool walked;

	if (height < 0 && ck_id_is_zero(id))
		return true;
	if (depth > CK_TREE_DEPTH_MAX + 1)
		return ck_fail(error, EBADMSG, "the tree is more than %d deep", CK_TREE_DEPTH_MAX);
	if (!mark(survey, id, WALKED_AS_DIRECTORY, &walked, error))
		return false;
	if (walked)
		return true;

	g_autoptr(ck_node) node = ck_tree_node(survey->repo->tree, id, height, error);
	bool marked = node;
	for (size_t i = 0; marked && i < node->entries->len; i++) {
		const ck_entry *entry = node->entries->pdata[i];

		if (node->height)
			marked = mark_node(survey, &entry->content.id, node->height - 1, depth,
					   error);
		else if (survey->in_trash && depth == 1 && survey->trash_horizon &&
			 ck_trash_time(entry) < survey->trash_horizon)
			continue;
		else if (S_ISDIR(entry->mode))
			marked = mark_node(survey, &entry->content.id, -1, depth + 1, error);
		else
			marked = mark_content(survey, &entry->content, error);
	}
	return marked;
}

static bool mark_newest_child(const char *path, ck_entry *directory, void *context, GError **error)
{
	ck_survey *survey = context;
	g_autoptr(GPtrArray) children =
		ck_tree_list(survey->repo->tree, directory, "", SIZE_MAX, error);
	const ck_entry *newest = NULL;

	for (size_t i = 0; children && i < children->len; i++) {
		const ck_entry *child = children->pdata[i];

		if (child->directory.seal.state == CK_SEALED &&
		    (!newest || child->directory.seal.time > newest->directory.seal.time))
			newest = child;
	}
	return children && (!newest || mark_node(survey, &newest->content.id, -1, 0, error));
}

static enum ck_walk enter_if_above_checkpoints(const char *path, ck_entry *entry, void *context,
					       GError **error)
{
	ck_survey *survey = context;
	bool searched;

	if (!entry->directory.totals.checkpoints || ck_id_is_zero(&entry->content.id))
		return CK_WALK_SKIP;
	if (!mark(survey, &entry->content.id, SEARCHED_FOR_NEWEST, &searched, error))
		return CK_WALK_FAIL;
	return searched ? CK_WALK_SKIP : CK_WALK_ON;
}

/* A subtree is walked once, so the order decides which flags and totals it counts for. */
static bool mark_in_order(ck_survey *survey, const struct ck_id *root, GError **error)
{
	ck_tree *tree = survey->repo->tree;
	g_autoptr(ck_entry) live = ck_tree_top(tree, root, CK_LIVE, error);
	struct ck_visitor visitor = {enter_if_above_checkpoints, mark_newest_child, survey};

	survey->flags = CK_MARK_USED | CK_MARK_NEWEST;
	if (!live || !ck_tree_walk(tree, live, "", &visitor, error) ||
	    !mark_newest_child("", live, survey, error))
		return false;
	survey->flags = CK_MARK_USED;
	if (!mark_node(survey, &live->content.id, -1, 1, error))
		return false;

	uint64_t live_bytes = survey->kept_bytes;
	g_autoptr(ck_entry) trash = ck_tree_top(tree, root, CK_TRASH, error);
	survey->in_trash = true;
	bool marked = trash && mark_node(survey, &trash->content.id, -1, 1, error);
	survey->in_trash = false;
	survey->trash_bytes = survey->kept_bytes - live_bytes;
	return marked;
}

static bool still_holds(const ck_survey *survey)
{
	struct ck_head head = ck_log_head(survey->repo->data.log);

	return survey->marks && survey->database_losses == ck_kv_losses(survey->repo->kv) &&
	       survey->start.epoch == head.epoch &&
	       survey->start.foreign_epoch == head.foreign_epoch;
}

static bool walk(ck_survey *survey, const struct ck_id *root, bool is_first, GError **error)
{
	g_autoptr(GError) failure = NULL;

	survey->flags = CK_MARK_USED;
	if (renew_resolver(survey, &failure) &&
	    (!is_first || mark_in_order(survey, root, &failure)))
		mark_node(survey, root, -1, 0, &failure);
	g_clear_pointer(&survey->resolver, ck_resolver_free);

	/* What seems missing may have been deleted, and compacted away, since the walk began. */
	if (ck_error_is(failure, EBADMSG) && !ck_log_recheck(survey->repo->data.log, error)) {
		ck_survey_reset(survey);
		return false;
	}
	bool holds = still_holds(survey);
	if (holds && !failure)
		return true;
	ck_survey_reset(survey);
	if (!holds && (!failure || ck_error_is(failure, EBADMSG)))
		return ck_fail(error, EAGAIN, "other compactions keep overtaking this one");
	if (!ck_error_is(failure, EBADMSG))
		return ck_fail_with(error, failure);
	return ck_fail(
		error, EBADMSG,
		"%s; nothing is compacted until `ckptfs verify --repair` has healed it, or what "
		"it affects is deleted and out of the trash",
		failure->message);
}

bool ck_survey_extend(ck_survey *survey, const struct ck_head *head, GError **error)
{
	return still_holds(survey) ? walk(survey, &head->root, false, error)
				   : ck_fail(error, EAGAIN, "another compaction overtook this one");
}

bool ck_survey_update(ck_survey *survey, GError **error)
{
	for (unsigned restarts = 0;; restarts++) {
		g_autoptr(GError) failure = NULL;
		bool is_first = !still_holds(survey);
		struct ck_head head = ck_log_head(survey->repo->data.log);

		if (is_first) {
			ck_survey_reset(survey);
			survey->marks = ck_marks_new(survey->repo->kv, survey->memory);
			survey->start = head;
			survey->fold_seq = last_fold(survey);
			survey->database_losses = ck_kv_losses(survey->repo->kv);
		}
		if (walk(survey, &head.root, is_first, &failure))
			return true;
		if (!ck_error_is(failure, EAGAIN) || restarts == RESTARTS_MAX)
			return ck_fail_with(error, failure);
	}
}
