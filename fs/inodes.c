/* The inodes' ids, names and lifetimes. */
#include "fs/inode_table.h"

#define TOP_ID 1

void ck_spot_clear(ck_spot *spot)
{
	g_clear_pointer(&spot->path, g_free);
	g_clear_pointer(&spot->snapshot, ck_entry_unref);
}

static guint hash_name(const void *inode)
{
	const ck_inode *key = inode;

	return (guint)ck_natural_number(key->parent->id, key->name);
}

static gboolean same_name(const void *a, const void *b)
{
	const ck_inode *left = a, *right = b;

	return left->parent == right->parent && g_str_equal(left->name, right->name);
}

static ck_inode *find_child(ck_inode *parent, const char *name)
{
	return g_hash_table_lookup(parent->table->by_name,
				   &(ck_inode){.parent = parent, .name = (char *)name});
}

static ck_inode *new_inode(ck_inodes *table, ck_inode *parent, const char *name)
{
	ck_inode *inode = g_new(ck_inode, 1);

	*inode = (ck_inode){
		.table = table,
		.id = ++table->last_id,
		.number = parent ? ck_number_of(&table->numbers, parent->number, name)
				 : CK_TOP_NUMBER,
		.references = 1,
		.parent = parent,
		.name = g_strdup(name),
	};
	g_hash_table_insert(table->by_id, GSIZE_TO_POINTER(inode->id), inode);
	if (parent) {
		parent->references++;
		g_hash_table_add(table->by_name, inode);
	}
	return inode;
}

static void free_inode(void *pointer)
{
	ck_inode *inode = pointer;

	ck_entry_unref(inode->entry);
	g_clear_pointer(&inode->open, ck_open_free);
	g_free(inode->name);
	g_free(inode);
}

ck_inodes *ck_inodes_new(const char *top_path, const ck_sighting *top)
{
	ck_inodes *table = g_new(ck_inodes, 1);

	*table = (ck_inodes){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.by_id = g_hash_table_new_full(NULL, NULL, NULL, free_inode),
		.by_name = g_hash_table_new(hash_name, same_name),
		.superseded = g_hash_table_new(NULL, NULL),
		.writing = g_hash_table_new(NULL, NULL),
		.last_id = TOP_ID - 1,
	};
	ck_numbers_init(&table->numbers);
	ck_table_record(new_inode(table, NULL, top_path), top);
	return table;
}

void ck_inodes_free(ck_inodes *table)
{
	g_hash_table_unref(table->by_name);
	g_hash_table_unref(table->superseded);
	g_hash_table_unref(table->writing);
	g_hash_table_unref(table->by_id);
	ck_numbers_clear(&table->numbers);
	g_free(table);
}

size_t ck_inodes_count(ck_inodes *table)
{
	CK_LOCK(&table->lock);
	return g_hash_table_size(table->by_id);
}

static void leave_state(ck_inode *inode)
{
	ck_inodes *table = inode->table;

	if (inode->state == REMOVED)
		ck_number_release(&table->numbers, inode->number);
	else
		g_hash_table_remove(inode->state == NAMED ? table->by_name : table->superseded,
				    inode);
}

static void enter_state(ck_inode *inode, enum state state)
{
	ck_inodes *table = inode->table;

	inode->state = state;
	if (state == REMOVED)
		ck_number_hold(&table->numbers, inode->number);
	else
		g_hash_table_add(state == NAMED ? table->by_name : table->superseded, inode);
}

void ck_table_set_state(ck_inode *inode, enum state state)
{
	leave_state(inode);
	enter_state(inode, state);
}

static void release(ck_inode *inode, uint64_t references)
{
	/* The top lasts as long as the table, so its references need not add up. */
	while (inode->parent && (inode->references -= references) == 0) {
		ck_inode *parent = inode->parent;

		leave_state(inode);
		g_hash_table_remove(inode->table->by_id, GSIZE_TO_POINTER(inode->id));
		inode = parent;
		references = 1;
	}
}

static ck_inode *hold(ck_inode *inode)
{
	if (inode)
		inode->references++;
	return inode;
}

static ck_inode *find_id(ck_inodes *table, uint64_t id)
{
	ck_inode *inode = g_hash_table_lookup(table->by_id, GSIZE_TO_POINTER(id));

	g_assert(inode);
	return inode;
}

ck_inode *ck_inodes_get(ck_inodes *table, uint64_t id)
{
	CK_LOCK(&table->lock);
	return hold(find_id(table, id));
}

void ck_inodes_forget(ck_inodes *table, uint64_t id, uint64_t lookups)
{
	CK_LOCK(&table->lock);
	release(find_id(table, id), lookups);
}

void ck_inode_unref(ck_inode *inode)
{
	CK_LOCK(&inode->table->lock);
	release(inode, 1);
}

uint64_t ck_inode_id(const ck_inode *inode)
{
	return inode->id;
}

uint64_t ck_inode_number(ck_inode *inode)
{
	CK_LOCK(&inode->table->lock);
	return inode->number;
}

ck_inode *ck_inode_parent(ck_inode *inode, char **name)
{
	CK_LOCK(&inode->table->lock);
	if (name)
		*name = g_strdup(inode->name);
	return hold(inode->parent);
}

ck_inode *ck_table_nearest_frozen(ck_inode *inode)
{
	while (inode && !inode->frozen)
		inode = inode->parent;
	return inode;
}

static void append_name(GString *path, const char *name)
{
	if (path->len)
		g_string_append_c(path, '/');
	g_string_append(path, name);
}

/* False if it was removed. *base_length is the length of the path to `base`. */
static bool append_path(GString *path, const ck_inode *inode, const ck_inode *base,
			size_t *base_length)
{
	if (inode->state == REMOVED ||
	    (inode->parent && !append_path(path, inode->parent, base, base_length)))
		return false;
	append_name(path, inode->name);
	if (inode == base)
		*base_length = path->len;
	return true;
}

ck_spot ck_table_locate(ck_inode *inode, const char *name)
{
	g_autoptr(GString) path = g_string_sized_new(127);
	ck_inode *base = ck_table_nearest_frozen(inode);
	size_t base_length = 0;

	if (!append_path(path, inode, base, &base_length))
		return (ck_spot){0};
	if (name)
		append_name(path, name);

	ck_spot spot = {.path = g_string_free(g_steal_pointer(&path), false)};
	if (base) {
		spot.snapshot = ck_entry_ref(base->entry);
		spot.within = spot.path + base_length + (spot.path[base_length] == '/');
		spot.epoch = base->epoch;
	}
	return spot;
}

ck_spot ck_inode_locate(ck_inode *inode, const char *name)
{
	CK_LOCK(&inode->table->lock);
	return ck_table_locate(inode, name);
}

GPtrArray *ck_inodes_seen_since(ck_inodes *table, int64_t time)
{
	GPtrArray *found = g_ptr_array_new_with_free_func((GDestroyNotify)ck_inode_unref);
	GHashTableIter inodes;
	ck_inode *inode;

	CK_LOCK(&table->lock);
	g_hash_table_iter_init(&inodes, table->by_id);
	while (g_hash_table_iter_next(&inodes, NULL, (void **)&inode))
		if (inode->seen_at >= time && inode->state != REMOVED &&
		    !ck_table_nearest_frozen(inode->parent))
			g_ptr_array_add(found, hold(inode));
	return found;
}

bool ck_inode_is_current(ck_inode *inode)
{
	CK_LOCK(&inode->table->lock);
	return inode->state == NAMED;
}

static const ck_inode *checkpoint_of(const ck_inode *directory)
{
	while (directory->parent && directory->parent->frozen)
		directory = directory->parent;
	return directory;
}

ck_inode *ck_inode_adopt(ck_inode *parent, const char *name, const ck_sighting *seen)
{
	ck_inodes *table = parent->table;

	CK_LOCK(&table->lock);
	ck_inode *base = ck_table_nearest_frozen(parent);
	if (seen->how == CK_SEEN_IN_SNAPSHOT && !base)
		return NULL;

	ck_inode *inode = find_child(parent, name);
	if (inode && ck_table_confirm(inode, seen)) {
		hold(inode);
	} else {
		inode = new_inode(table, parent, name);
		ck_table_record(inode, seen);
		if (!base && seen->entry->link_id)
			inode->number = ck_number_of_live_link(&table->numbers, parent->number,
							       name, seen->entry);
	}
	if (base && seen->entry->link_id)
		inode->number = ck_number_of_link(&table->numbers, checkpoint_of(base)->number,
						  seen->entry);
	return inode;
}

/* The inodes with this name: the superseded ones, then the current one. */
static GPtrArray *bearers_of(ck_inode *parent, const char *name)
{
	const ck_inode key = {.parent = parent, .name = (char *)name};
	GPtrArray *bearers = g_ptr_array_new();
	GHashTableIter superseded;
	ck_inode *inode;

	g_hash_table_iter_init(&superseded, parent->table->superseded);
	while (g_hash_table_iter_next(&superseded, (void **)&inode, NULL))
		if (same_name(inode, &key))
			g_ptr_array_add(bearers, inode);
	if ((inode = find_child(parent, name)))
		g_ptr_array_add(bearers, inode);
	return bearers;
}

void ck_inode_move(ck_inode *parent, const char *name, ck_inode *to, const char *to_name)
{
	struct ck_numbers *numbers = &parent->table->numbers;

	CK_LOCK(&parent->table->lock);
	g_autoptr(GPtrArray) bearers = bearers_of(parent, name);
	ck_inode *in_the_way = find_child(to, to_name);

	if (in_the_way)
		ck_table_set_state(in_the_way, SUPERSEDED);
	ck_number_assign(numbers, to->number, to_name,
			 bearers->len ? ((ck_inode *)bearers->pdata[bearers->len - 1])->number
				      : ck_number_of(numbers, parent->number, name));
	ck_number_unassign(numbers, parent->number, name);
	for (size_t i = 0; i < bearers->len; i++) {
		ck_inode *inode = bearers->pdata[i];

		leave_state(inode);
		g_free(inode->name);
		inode->name = g_strdup(to_name);
		inode->parent = hold(to);
		enter_state(inode, inode->state);
		release(parent, 1);
	}
}

void ck_inode_link(ck_inode *inode, ck_inode *to, const char *to_name, const ck_entry *link)
{
	struct ck_numbers *numbers = &inode->table->numbers;

	CK_LOCK(&inode->table->lock);
	ck_number_assign(numbers, inode->parent->number, inode->name, inode->number);
	ck_number_assign(numbers, to->number, to_name, inode->number);
	ck_number_assign_link(numbers, link, inode->number);
}

ck_inode *ck_inode_remove(ck_inode *parent, const char *name, const ck_sighting *last)
{
	struct ck_numbers *numbers = &parent->table->numbers;

	CK_LOCK(&parent->table->lock);
	g_autoptr(GPtrArray) bearers = bearers_of(parent, name);
	ck_inode *inode = NULL;

	for (size_t i = 0; i < bearers->len; i++) {
		inode = bearers->pdata[i];
		ck_table_set_state(inode, REMOVED);
		if (!inode->entry)
			inode->entry = ck_entry_ref(last->entry);
		if (inode->open)
			ck_file_orphan(inode->open->file);
	}
	ck_number_unassign(numbers, parent->number, name);
	if (last->entry->link_count == 2)
		ck_number_unassign_link(numbers, last->entry);
	return hold(inode);
}

void ck_inode_restore(ck_inode *inode)
{
	CK_LOCK(&inode->table->lock);
	ck_number_assign(&inode->table->numbers, inode->parent->number, inode->name, inode->number);
	ck_table_set_state(inode, find_child(inode->parent, inode->name) ? SUPERSEDED : NAMED);
}
