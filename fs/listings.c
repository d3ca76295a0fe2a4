/* Reading directories. An offset counts the names before it, "." and ".." first. */
#include "fs/handlers.h"

#include "core/util/scope.h"

#define DOTS 2
#define RECORD_MIN 160 /* in a reply */

/* An open directory. It goes on from a name, so that changes meanwhile make it skip nothing. */
struct listing {
	_Atomic unsigned references;
	ck_entry *snapshot; /* if the kernel may list it from its cache */
	pthread_mutex_t lock;
	GPtrArray *names; /* by offset, less DOTS */
};

struct page {
	fuse_req_t request; /* only for libfuse's signatures, which do not use it here */
	struct listing *listing;
	size_t offset;
	char *bytes;
	size_t size, room;
	GPtrArray *inodes;
};

static struct listing *listing_of(const struct fuse_file_info *info)
{
	return GSIZE_TO_POINTER(info->fh);
}

static void unref_listing(struct listing *listing)
{
	if (--listing->references)
		return;
	g_clear_pointer(&listing->snapshot, ck_entry_unref);
	g_ptr_array_unref(listing->names);
	g_free(listing);
}

GHashTable *ck_listings_new(void)
{
	return g_hash_table_new_full(NULL, NULL, (GDestroyNotify)unref_listing, NULL);
}

static void add_listing(struct ck_session *session, struct listing *listing)
{
	CK_LOCK(&session->lock);
	g_hash_table_add(session->listings, listing);
}

static void remove_listing(struct ck_session *session, struct listing *listing)
{
	CK_LOCK(&session->lock);
	g_hash_table_remove(session->listings, listing);
}

static void on_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	CK_CALL(call, request, id);
	g_auto(ck_spot) spot = ck_inode_locate(call.inode, NULL);
	g_auto(ck_sighting) seen = {0};

	if (spot.snapshot && !ck_view_find(call.view, &spot, &seen, &call.error))
		return;
	if (spot.snapshot)
		ck_view_excuse(call.view);

	struct listing *listing = g_new(struct listing, 1);
	*listing = (struct listing){1, g_steal_pointer(&seen.entry), PTHREAD_MUTEX_INITIALIZER,
				    g_ptr_array_new_with_free_func(g_free)};
	add_listing(call.session, listing);
	info->fh = GPOINTER_TO_SIZE(listing);
	info->cache_readdir = info->keep_cache = spot.snapshot != NULL;
	if (!(request = ck_call_take(&call)) || fuse_reply_open(request, info) != 0)
		remove_listing(call.session, listing);
}

static void on_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	remove_listing(fuse_req_userdata(request), listing_of(info));
	fuse_reply_err(request, 0);
}

static bool add_record(struct page *page, const char *name, const struct fuse_entry_param *entry)
{
	size_t left = page->room - page->size;
	size_t size = fuse_add_direntry_plus(page->request, page->bytes + page->size, left, name,
					     entry, (off_t)page->offset + 1);

	if (size > left)
		return false;
	page->size += size;
	page->offset++;
	return true;
}

static void add_dots(struct page *page, ck_inode *directory)
{
	g_autoptr(ck_inode) parent = ck_inode_parent(directory, NULL);

	for (bool fits = true; fits && page->offset < DOTS;) {
		ck_inode *inode = page->offset && parent ? parent : directory;
		struct fuse_entry_param dot = {
			.attr = {.st_ino = ck_inode_number(inode), .st_mode = S_IFDIR}};

		fits = add_record(page, page->offset ? ".." : ".", &dot);
	}
}

static void note_name(struct listing *listing, size_t index, const char *name)
{
	if (index == listing->names->len)
		g_ptr_array_add(listing->names, NULL);
	g_free(listing->names->pdata[index]);
	listing->names->pdata[index] = g_strdup(name);
}

static bool add_child(ck_inode *inode, const ck_sighting *seen, void *context)
{
	struct page *page = context;
	struct fuse_entry_param entry = ck_describe(inode, seen);

	if (!add_record(page, seen->entry->name, &entry)) {
		ck_inode_unref(inode);
		return false;
	}
	g_ptr_array_add(page->inodes, inode);
	note_name(page->listing, page->offset - 1 - DOTS, seen->entry->name);
	return true;
}

static const char *name_before(const struct listing *listing, size_t index)
{
	return index ? listing->names->pdata[index - 1] : "";
}

/* The kernel may have served the first `count` names itself, from its cache of the snapshot. */
static bool learn_names(struct ck_call *call, struct listing *listing, size_t count)
{
	size_t known = listing->names->len;
	if (count <= known)
		return true;

	ck_repo *repo = call->view->repo;
	g_auto(ck_spot) spot = ck_inode_locate(call->inode, NULL);
	const char *after = name_before(listing, known);
	g_autoptr(GPtrArray) entries = NULL;
	if (listing->snapshot)
		entries = ck_tree_list(repo->tree, listing->snapshot, after, count - known,
				       &call->error);
	else if (spot.path)
		entries = ck_txn_list(repo->txn, spot.path, after, count - known, &call->error);
	for (size_t i = 0; entries && i < entries->len; i++)
		note_name(listing, known + i, ((ck_entry *)entries->pdata[i])->name);
	return !call->error;
}

static bool fill_page(struct ck_call *call, struct page *page)
{
	struct listing *listing = page->listing;

	if (!listing->snapshot && !page->offset &&
	    !ck_view_refresh(call->view, CK_MAX_AGE, &call->error))
		return false;
	add_dots(page, call->inode);
	if (page->offset < DOTS)
		return true;

	CK_LOCK(&listing->lock);
	size_t index = page->offset - DOTS;
	if (!learn_names(call, listing, index))
		return false;
	if (index > listing->names->len)
		return true;

	g_autofree char *after = g_strdup(name_before(listing, index));
	return ck_view_list(call->view, call->inode, after, page->room / RECORD_MIN + 1, add_child,
			    page, &call->error);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
			   struct fuse_file_info *info)
{
	struct listing *listing = listing_of(info);

	/* An interrupted call can outlast the handle. */
	listing->references++;
	CK_CALL(call, request, id);
	g_autofree char *bytes = g_malloc(size);
	g_autoptr(GPtrArray) inodes =
		g_ptr_array_new_with_free_func((GDestroyNotify)ck_inode_unref);
	struct page page = {request, listing, offset, bytes, 0, size, inodes};

	if (fill_page(&call, &page) && (request = ck_call_take(&call)) &&
	    fuse_reply_buf(request, bytes, page.size) == 0)
		g_ptr_array_set_free_func(inodes, NULL);
	unref_listing(listing);
}

static void on_fsyncdir(fuse_req_t request, fuse_ino_t id, int data_only,
			struct fuse_file_info *info)
{
	CK_CALL(call, request, id);

	ck_edit_drain(call.view, &call.error);
}

void ck_handle_listings(struct fuse_lowlevel_ops *ops)
{
	ops->opendir = on_opendir;
	ops->readdirplus = on_readdirplus;
	ops->releasedir = on_releasedir;
	ops->fsyncdir = on_fsyncdir;
}
