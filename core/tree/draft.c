#include "core/tree/draft.h"

struct ck_draft {
	ck_tree *tree;
	GPtrArray *folders; /* all that were ever opened */
	ck_folder *root;
};

struct ck_folder {
	ck_draft *draft;
	ck_folder *parent;
	ck_entry *entry; /* unshared */
	GTree *slots;	 /* by name */
	bool changed;	 /* its entry, or anything beneath */
	bool has_edits;
};

/* With neither, the name was removed. */
struct slot {
	ck_entry *entry;
	ck_folder *folder;
};

static int compare_names(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

static void free_slot(void *slot)
{
	ck_entry_unref(((struct slot *)slot)->entry);
	g_free(slot);
}

static void free_folder(void *pointer)
{
	ck_folder *folder = pointer;

	ck_entry_unref(folder->entry);
	g_tree_unref(folder->slots);
	g_free(folder);
}

static void set_slot(ck_folder *folder, const char *name, struct slot slot)
{
	if (slot.folder)
		slot.folder->parent = folder;
	g_tree_replace(folder->slots, g_strdup(name), g_memdup2(&slot, sizeof(slot)));
}

static ck_folder *new_folder(ck_draft *draft, const ck_entry *entry)
{
	ck_folder *folder = g_new(ck_folder, 1);

	*folder = (ck_folder){
		.draft = draft,
		.entry = ck_entry_copy(entry, NULL),
		.slots = g_tree_new_full(compare_names, NULL, g_free, free_slot),
	};
	g_ptr_array_add(draft->folders, folder);
	return folder;
}

ck_draft *ck_draft_new(ck_tree *tree, const struct ck_id *root)
{
	g_autoptr(ck_entry) entry = ck_tree_root(root);
	ck_draft *draft = g_new(ck_draft, 1);

	*draft = (ck_draft){.tree = tree, .folders = g_ptr_array_new_with_free_func(free_folder)};
	draft->root = new_folder(draft, entry);
	return draft;
}

void ck_draft_free(ck_draft *draft)
{
	if (draft)
		g_ptr_array_unref(draft->folders);
	g_free(draft);
}

ck_folder *ck_folder_peek(const ck_folder *folder, const char *name)
{
	const struct slot *slot = g_tree_lookup(folder->slots, name);

	return slot ? slot->folder : NULL;
}

ck_folder *ck_folder_enter(ck_folder *parent, const ck_entry *entry)
{
	ck_folder *folder = ck_folder_peek(parent, entry->name);
	if (folder)
		return folder;

	folder = new_folder(parent->draft, entry);
	/* An entry that was put there is a change that the folder inherits. */
	folder->changed = g_tree_lookup(parent->slots, entry->name);
	set_slot(parent, entry->name, (struct slot){.folder = folder});
	return folder;
}

ck_folder *ck_draft_top(ck_draft *draft, const char *name, GError **error)
{
	ck_folder *top = ck_folder_peek(draft->root, name);
	if (top)
		return top;

	g_autoptr(ck_entry) entry =
		ck_tree_top(draft->tree, &draft->root->entry->content.id, name, error);
	return entry ? ck_folder_enter(draft->root, entry) : NULL;
}

const ck_entry *ck_folder_entry(const ck_folder *folder)
{
	return folder->entry;
}

ck_folder *ck_folder_parent(const ck_folder *folder)
{
	return folder->parent == folder->draft->root ? NULL : folder->parent;
}

bool ck_folder_has_edits(const ck_folder *folder)
{
	return folder->has_edits;
}

/* Marks the folder and all above it, and moves their totals from `less` to `more`. */
static void note_edit(ck_folder *folder, struct ck_totals less, struct ck_totals more)
{
	for (; folder; folder = folder->parent) {
		folder->changed = folder->has_edits = true;
		ck_totals_subtract(&folder->entry->directory.totals, less);
		ck_totals_add(&folder->entry->directory.totals, more);
	}
}

ck_entry *ck_folder_edit(ck_folder *folder)
{
	folder->changed = true;
	note_edit(folder->parent, (struct ck_totals){0}, (struct ck_totals){0});
	return folder->entry;
}

void ck_folder_set_seal(ck_folder *folder, const struct ck_seal *seal)
{
	struct ck_totals before = ck_entry_totals(folder->entry);

	ck_folder_edit(folder)->directory.seal = *seal;
	note_edit(folder->parent, before, ck_entry_totals(folder->entry));
}

static ck_entry *entry_in(const struct slot *slot)
{
	if (slot->folder)
		return ck_entry_copy(slot->folder->entry, NULL);
	return slot->entry ? ck_entry_ref(slot->entry) : NULL;
}

bool ck_folder_peek_entry(const ck_folder *folder, const char *name, ck_entry **entry)
{
	const struct slot *slot = g_tree_lookup(folder->slots, name);

	*entry = slot ? entry_in(slot) : NULL;
	return slot;
}

bool ck_folder_get(ck_folder *folder, const char *name, ck_entry **entry, GError **error)
{
	g_autoptr(GError) failure = NULL;

	if (!ck_folder_peek_entry(folder, name, entry))
		*entry = ck_tree_child(folder->draft->tree, folder->entry, name, &failure);
	return !failure || ck_error_is(failure, ENOENT) || ck_fail_with(error, failure);
}

ck_folder *ck_folder_open(ck_folder *folder, const char *name, GError **error)
{
	ck_folder *child = ck_folder_peek(folder, name);
	g_autoptr(ck_entry) entry = NULL;

	if (child || !ck_folder_get(folder, name, &entry, error))
		return child;
	if (entry && S_ISDIR(entry->mode))
		return ck_folder_enter(folder, entry);
	g_set_error(error, CK_ERROR, entry ? ENOTDIR : ENOENT, "%s %s", name,
		    entry ? "is not a directory" : "does not exist");
	return NULL;
}

GPtrArray *ck_folder_list(ck_folder *folder, const char *after, size_t most, GError **error)
{
	/* Each slot hides at most one stored entry. */
	size_t wanted = most + MIN((size_t)g_tree_nnodes(folder->slots), SIZE_MAX - most);
	g_autoptr(GPtrArray) stored =
		ck_tree_list(folder->draft->tree, folder->entry, after, wanted, error);
	if (!stored)
		return NULL;

	GPtrArray *entries = ck_entries_new();
	GTreeNode *edit = g_tree_upper_bound(folder->slots, after);
	for (size_t i = 0; entries->len < most && (edit || i < stored->len);) {
		ck_entry *entry = i < stored->len ? stored->pdata[i] : NULL;
		int order = !edit ? -1 : entry ? strcmp(entry->name, g_tree_node_key(edit)) : 1;

		if (order <= 0)
			i++;
		entry = order < 0 ? ck_entry_ref(entry) : entry_in(g_tree_node_value(edit));
		if (order >= 0)
			edit = g_tree_node_next(edit);
		if (entry)
			g_ptr_array_add(entries, entry);
	}
	return entries;
}

void ck_folder_put(ck_folder *folder, const char *name, const ck_entry *old, struct ck_item item)
{
	struct slot slot = {.folder = item.folder};

	note_edit(folder, old ? ck_entry_totals(old) : (struct ck_totals){0},
		  item.entry ? ck_entry_totals(item.entry) : (struct ck_totals){0});
	folder->entry->directory.children += (item.entry != NULL) - (old != NULL);
	if (item.folder) {
		g_autoptr(ck_entry) before = item.folder->entry;

		item.folder->entry = ck_entry_copy(item.entry, name);
		item.folder->changed = true;
	} else if (item.entry) {
		slot.entry = ck_entry_copy(item.entry, name);
	}
	set_slot(folder, name, slot);
}

static ck_folder *copy_folder(const ck_folder *folder)
{
	ck_folder *copy = new_folder(folder->draft, folder->entry);

	copy->changed = folder->changed;
	copy->has_edits = folder->has_edits;
	for (GTreeNode *each = g_tree_node_first(folder->slots); each;
	     each = g_tree_node_next(each)) {
		const struct slot *slot = g_tree_node_value(each);

		set_slot(copy, g_tree_node_key(each),
			 (struct slot){slot->entry ? ck_entry_ref(slot->entry) : NULL,
				       slot->folder ? copy_folder(slot->folder) : NULL});
	}
	return copy;
}

struct ck_item ck_folder_copy(ck_folder *folder, ck_entry *old)
{
	const ck_folder *open = ck_folder_peek(folder, old->name);

	return (struct ck_item){old, open ? copy_folder(open) : NULL};
}

static bool write_folder(ck_folder *folder, const struct ck_node_sink *sink, GError **error)
{
	g_autoptr(GArray) edits = g_array_new(false, false, sizeof(struct ck_edit));

	for (GTreeNode *each = g_tree_node_first(folder->slots); each;
	     each = g_tree_node_next(each)) {
		const struct slot *slot = g_tree_node_value(each);
		struct ck_edit edit = {g_tree_node_key(each),
				       slot->folder ? slot->folder->entry : slot->entry};

		if (slot->folder && !slot->folder->changed)
			continue;
		if (slot->folder && !write_folder(slot->folder, sink, error))
			return false;
		g_array_append_val(edits, edit);
	}
	return ck_tree_edit(folder->draft->tree, &folder->entry->content.id,
			    (struct ck_edit *)edits->data, edits->len, sink, error);
}

bool ck_draft_write(ck_draft *draft, const struct ck_node_sink *sink, struct ck_id *root,
		    GError **error)
{
	if (!write_folder(draft->root, sink, error))
		return false;
	*root = draft->root->entry->content.id;
	return true;
}
