#include "core/ops/upkeep/trace.h"

#include "core/index/resolver.h"

/* Past this many, a damaged directory is named once more, but not each file in it again. */
#define DAMAGES_ITEMISED 100000

struct tracer {
	ck_repo *repo;
	struct ck_trace *trace;
	struct ck_progress *progress;
	ck_resolver *resolver;
	/* Checkpoints share most of their trees, so what was found whole is not walked again. */
	GHashTable *whole_lists, *whole_directories;
	GHashTable *damaged_directories;
	GHashTable *damaged_lists; /* each with its GError */
	GHashTable *lost_ids;
	size_t damage_count;
	GArray *counts_on_entry; /* damage_count when each open directory was entered */
	bool in_trash;
	char *checkpoint;	  /* that the walk is in */
	size_t checkpoint_prefix; /* the length of its path in the walk */
};

static void free_damage(void *pointer)
{
	struct ck_damage *damage = pointer;

	g_free(damage->checkpoint);
	g_free(damage->path);
	g_free(damage->problem);
	g_free(damage);
}

GPtrArray *ck_damages_new(void)
{
	return g_ptr_array_new_with_free_func(free_damage);
}

static GHashTable *new_id_table(GDestroyNotify free_value)
{
	return g_hash_table_new_full(ck_id_hash, ck_id_equal, g_free, free_value);
}

static bool add_id(GHashTable *set, const struct ck_id *id)
{
	return g_hash_table_add(set, g_memdup2(id, sizeof(*id)));
}

static const char *flaw_in_chain(struct tracer *tracer, const struct ck_chunk *copy,
				 unsigned *budget)
{
	const char *problem = ck_flaws_of_copy(tracer->trace->flaws, copy);

	for (size_t i = 0; i < copy->base_count && !problem && *budget; i++) {
		--*budget;
		problem = flaw_in_chain(tracer, ck_resolver_find(tracer->resolver, &copy->bases[i]),
					budget);
	}
	return problem;
}

static void note_loss(struct tracer *tracer, const struct ck_id *id, enum ck_kind kind)
{
	if (!tracer->trace->lost[kind] || !add_id(tracer->lost_ids, id))
		return;

	g_autoptr(GArray) copies = ck_index_copies(tracer->repo->data.index, id);
	if (copies)
		g_array_append_vals(tracer->trace->lost[kind], copies->data, copies->len);
}

static bool check_chunk(struct tracer *tracer, const struct ck_id *id, enum ck_kind kind,
			GError **error)
{
	struct ck_trace *trace = tracer->trace;

	ck_resolver_shed(tracer->resolver);
	const struct ck_chunk *copy = ck_resolver_find(tracer->resolver, id);
	if (copy && trace->packs)
		ck_resolver_add_packs(tracer->resolver, copy, trace->packs);

	const char *problem = copy && g_hash_table_size(trace->flaws)
				      ? flaw_in_chain(tracer, copy, &(unsigned){CK_CHAIN_STEPS_MAX})
				      : NULL;
	if (copy && !problem)
		return true;
	note_loss(tracer, id, kind);
	if (problem)
		return ck_fail(error, EBADMSG, "%s", problem);
	return ck_fail(error, EBADMSG, "chunk %.16s is missing", ck_id_hex(id).text);
}

/* Keeps the first damage in *found and goes on, so that every lost chunk is noted. */
static bool go_on(bool checked, GError *failure, GError **found, GError **error)
{
	if (checked)
		return true;
	if (!ck_error_is(failure, EBADMSG))
		return ck_fail_with(error, failure);
	if (!*found)
		*found = g_error_copy(failure);
	return true;
}

static bool check_content(struct tracer *tracer, const struct ck_content *content, GError **error)
{
	if (ck_id_is_zero(&content->id) ||
	    (content->height && g_hash_table_contains(tracer->whole_lists, &content->id)))
		return true;
	if (!check_chunk(tracer, &content->id, content->height ? CK_KIND_TREE : CK_KIND_DATA,
			 error))
		return false;
	if (!content->height)
		return true;

	const GError *known = g_hash_table_lookup(tracer->damaged_lists, &content->id);
	if (known)
		return ck_fail_with(error, known);

	g_autoptr(GArray) parts = ck_reader_get_list(tracer->repo->reader, content, error);
	g_autoptr(GError) found = NULL;
	if (!parts || !ck_progress_check(tracer->progress, error))
		return false;
	for (size_t i = 0; i < parts->len && (!found || tracer->trace->lost[CK_KIND_DATA]); i++) {
		g_autoptr(GError) failure = NULL;
		bool checked = check_content(tracer, &g_array_index(parts, struct ck_content, i),
					     &failure);

		if (!go_on(checked, failure, &found, error))
			return false;
	}
	if (found) {
		g_hash_table_insert(tracer->damaged_lists, g_memdup2(&content->id, CK_ID_SIZE),
				    g_error_copy(found));
		return ck_fail_with(error, found);
	}
	add_id(tracer->whole_lists, &content->id);
	return true;
}

/* The nodes of one directory, not what its entries lead to. `last` is the last name seen. */
static bool check_nodes(struct tracer *tracer, const struct ck_id *id, int height,
			char last[CK_NAME_MAX + 1], GError **error)
{
	if (height < 0 && ck_id_is_zero(id))
		return true;
	if (!check_chunk(tracer, id, CK_KIND_TREE, error))
		return false;

	g_autoptr(ck_node) node = ck_tree_node(tracer->repo->tree, id, height, error);
	if (!node)
		return false;

	ck_entry **entries = (ck_entry **)node->entries->pdata;
	if (strcmp(last, entries[0]->name) >= 0)
		return ck_fail(error, EBADMSG, "a directory's names are out of order");
	if (!node->height)
		g_strlcpy(last, entries[node->entries->len - 1]->name, CK_NAME_MAX + 1);
	for (size_t i = 0; node->height && i < node->entries->len; i++)
		if (!check_nodes(tracer, &entries[i]->content.id, node->height - 1, last, error))
			return false;
	return true;
}

static bool check_directory(struct tracer *tracer, const struct ck_id *id, GError **error)
{
	if (tracer->damage_count >= DAMAGES_ITEMISED &&
	    g_hash_table_contains(tracer->damaged_directories, id))
		return ck_fail(error, EBADMSG, "it is a copy of a damaged directory");
	return check_nodes(tracer, id, -1, (char[CK_NAME_MAX + 1]){0}, error);
}

static void note_damage(struct tracer *tracer, const char *path, const char *problem)
{
	tracer->damage_count++;
	if (!tracer->trace->damage)
		return;

	struct ck_damage damage = {
		.checkpoint = g_strdup(tracer->checkpoint),
		.path = tracer->checkpoint ? g_strconcat(tracer->checkpoint,
							 path + tracer->checkpoint_prefix, NULL)
					   : g_strdup(path),
		.in_trash = tracer->in_trash,
		.problem = g_strdup(problem),
	};
	g_ptr_array_add(tracer->trace->damage, g_memdup2(&damage, sizeof(damage)));
}

static void leave_checkpoint(struct tracer *tracer, const ck_entry *entry)
{
	if (ck_entry_is_checkpoint(entry))
		g_clear_pointer(&tracer->checkpoint, g_free);
}

static enum ck_walk enter(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct tracer *tracer = context;
	g_autoptr(GError) failure = NULL;
	bool is_directory = S_ISDIR(entry->mode);

	if (is_directory && g_hash_table_contains(tracer->whole_directories, &entry->content.id))
		return CK_WALK_SKIP;
	if (ck_entry_is_checkpoint(entry)) {
		g_free(tracer->checkpoint);
		tracer->checkpoint =
			g_strdup(tracer->in_trash && entry->target ? entry->target : path);
		tracer->checkpoint_prefix = strlen(path);
	}
	if (is_directory ? check_directory(tracer, &entry->content.id, &failure)
			 : check_content(tracer, &entry->content, &failure)) {
		if (is_directory)
			g_array_append_val(tracer->counts_on_entry, tracer->damage_count);
		return ck_progress_check(tracer->progress, error) ? CK_WALK_ON : CK_WALK_FAIL;
	}
	if (!ck_error_is(failure, EBADMSG)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return CK_WALK_FAIL;
	}
	note_damage(tracer, path, failure->message);
	leave_checkpoint(tracer, entry);
	return CK_WALK_SKIP;
}

static bool leave(const char *path, ck_entry *directory, void *context, GError **error)
{
	struct tracer *tracer = context;
	GArray *counts = tracer->counts_on_entry;
	bool is_whole = g_array_index(counts, size_t, counts->len - 1) == tracer->damage_count;

	add_id(is_whole ? tracer->whole_directories : tracer->damaged_directories,
	       &directory->content.id);
	g_array_set_size(counts, counts->len - 1);
	leave_checkpoint(tracer, directory);
	return true;
}

/* A path inside a checkpoint starts the walk there. */
static ck_entry *find_start(struct tracer *tracer, ck_entry *top, const char *path, GError **error)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	ck_entry *entry = ck_entry_ref(top);
	size_t length = 0;

	for (char **name = names; entry && *name; name++) {
		g_autoptr(ck_entry) parent = entry;

		if (ck_entry_is_checkpoint(parent) && !tracer->checkpoint) {
			tracer->checkpoint = g_strndup(path, length);
			tracer->checkpoint_prefix = length;
		}
		entry = ck_tree_child(tracer->repo->tree, parent, *name, error);
		length += (length > 0) + strlen(*name);
	}
	return entry;
}

static bool walk_top(struct tracer *tracer, const struct ck_id *root, const char *top_name,
		     const char *path, GError **error)
{
	ck_tree *tree = tracer->repo->tree;
	g_autoptr(GError) failure = NULL;
	g_autoptr(ck_entry) top = check_directory(tracer, root, &failure)
					  ? ck_tree_top(tree, root, top_name, &failure)
					  : NULL;
	g_autoptr(ck_entry) start = top ? find_start(tracer, top, path, &failure) : NULL;

	if (start) {
		tracer->trace->checkpoints += ck_entry_totals(start).checkpoints;
		tracer->trace->files += ck_entry_totals(start).files;
		if (enter(path, start, tracer, &failure) == CK_WALK_ON && S_ISDIR(start->mode))
			ck_tree_walk(tree, start, path, &(struct ck_visitor){enter, leave, tracer},
				     &failure);
	}
	g_clear_pointer(&tracer->checkpoint, g_free);
	if (!ck_error_is(failure, EBADMSG))
		return !failure || ck_fail_with(error, failure);
	note_damage(tracer, path, failure->message);
	return true;
}

bool ck_trace(ck_repo *repo, const struct ck_id *root, const struct ck_verify_options *options,
	      struct ck_trace *trace, GError **error)
{
	g_autoptr(ck_resolver) resolver =
		ck_resolver_new(repo->data.index, repo->data.log, CK_LIVE_PACKS);
	g_autoptr(GHashTable) lists = new_id_table(NULL);
	g_autoptr(GHashTable) directories = new_id_table(NULL);
	g_autoptr(GHashTable) damaged_lists = new_id_table((GDestroyNotify)g_error_free);
	g_autoptr(GHashTable) damaged_directories = new_id_table(NULL);
	g_autoptr(GHashTable) lost = new_id_table(NULL);
	g_autoptr(GArray) counts = g_array_new(false, false, sizeof(size_t));
	struct tracer tracer = {
		.repo = repo,
		.trace = trace,
		.progress = options->progress,
		.resolver = resolver,
		.whole_lists = lists,
		.whole_directories = directories,
		.damaged_directories = damaged_directories,
		.damaged_lists = damaged_lists,
		.lost_ids = lost,
		.counts_on_entry = counts,
	};

	if (!ck_index_sync(repo->data.index, CK_KIND_DATA, error) ||
	    !walk_top(&tracer, root, CK_LIVE, options->path, error))
		return false;
	tracer.in_trash = true;
	return *options->path || walk_top(&tracer, root, CK_TRASH, "", error);
}
