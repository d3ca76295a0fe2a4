/* stat, chmod, chown, utimens, truncate and statfs. */
#include "fs/handlers.h"

#include "core/util/scope.h"

#include <sys/statvfs.h>

#define BLOCK 4096
/* An object store does not say how much room it has, and programs refuse to write to none. */
#define NOMINAL_ROOM (UINT64_C(1) << 50)
#define NOMINAL_FILES (UINT64_C(1) << 32)

static void reply_attributes(struct ck_call *call, const ck_sighting *seen)
{
	struct stat status = ck_inode_stat(call->inode, seen->entry);
	fuse_req_t request = ck_call_take(call);

	if (request)
		fuse_reply_attr(request, &status, ck_keep_for(seen));
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	CK_CALL(call, request, id);
	g_auto(ck_sighting) seen = {0};

	if (ck_view_stat(call.view, call.inode, &seen, &call.error))
		reply_attributes(&call, &seen);
}

static struct ck_change describe_change(const struct stat *wanted, int fields)
{
	struct timespec now = ck_timespec_of(ck_clock_wall());

	return (struct ck_change){
		.kind = CK_SET_ATTRIBUTES,
		.flags = (fields & FUSE_SET_ATTR_MODE ? CK_SET_MODE : 0) |
			 (fields & FUSE_SET_ATTR_UID ? CK_SET_UID : 0) |
			 (fields & FUSE_SET_ATTR_GID ? CK_SET_GID : 0) |
			 (fields & FUSE_SET_ATTR_MTIME ? CK_SET_MTIME : 0) |
			 (fields & FUSE_SET_ATTR_ATIME ? CK_SET_ATIME : 0),
		.mode = wanted->st_mode & ALLPERMS,
		.uid = wanted->st_uid,
		.gid = wanted->st_gid,
		.mtime = fields & FUSE_SET_ATTR_MTIME_NOW ? now : wanted->st_mtim,
		.atime = fields & FUSE_SET_ATTR_ATIME_NOW ? now : wanted->st_atim,
	};
}

/* A file's new time goes out with its new contents, so that no host sees one without the other. */
static bool defer_mtime(struct ck_call *call, struct ck_change *change, GError **error)
{
	if (!call->open || !(change->flags & CK_SET_MTIME))
		return true;

	CK_LOCK(&call->open->saving);
	if (!ck_file_is_dirty(call->open->file))
		return true;
	change->flags &= ~CK_SET_MTIME;
	return ck_edit_locally(
		call->view, call->inode,
		&(struct ck_change){CK_SET_ATTRIBUTES, CK_SET_MTIME, .mtime = change->mtime},
		error);
}

static bool set_attributes(struct ck_call *call, struct ck_change *change, GError **error)
{
	g_auto(ck_sighting) seen = {0};

	if (!ck_view_recall(call->view, call->inode, &seen, error))
		return false;
	/*
	 * After a link or an unlink the kernel writes back its own times. Refusing that in a
	 * checkpoint would make the next reader's close fail.
	 */
	if (S_ISREG(seen.entry->mode) && change->mtime.tv_sec == seen.entry->mtime.tv_sec &&
	    change->mtime.tv_nsec == seen.entry->mtime.tv_nsec)
		change->flags &= ~CK_SET_MTIME;
	if (!defer_mtime(call, change, error))
		return false;
	if (change->flags &&
	    !ck_edit(call->view, &(struct ck_edit_request){*change, .at = call->inode}, error))
		return false;
	return !(change->flags & CK_SET_MODE) ||
	       ck_follow_mode(call, seen.entry, change->mode, error);
}

static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *wanted, int fields,
		       struct fuse_file_info *info)
{
	CK_CALL(call, request, id);
	struct ck_change change = describe_change(wanted, fields);
	g_auto(ck_sighting) seen = {0};

	if (fields & FUSE_SET_ATTR_SIZE) {
		struct ck_change touch = change;

		touch.flags &= CK_SET_MTIME;
		if (!ck_resize(&call, wanted->st_size, &touch, &call.error))
			return;
		change.flags &= ~CK_SET_MTIME;
	}
	if (set_attributes(&call, &change, &call.error) &&
	    ck_view_recall(call.view, call.inode, &seen, &call.error))
		reply_attributes(&call, &seen);
}

static void on_statfs(fuse_req_t request, fuse_ino_t id)
{
	CK_CALL(call, request, id);
	ck_repo *repo = call.view->repo;
	const char *directory = ck_store_directory(repo->data.store);
	g_autoptr(ck_entry) top = ck_txn_find(repo->txn, "", NULL);
	struct ck_totals totals = top ? top->directory.totals : (struct ck_totals){0};
	struct statvfs disk;
	uint64_t room = NOMINAL_ROOM;

	if (directory && !repo->offline && statvfs(directory, &disk) == 0)
		room = (uint64_t)disk.f_bavail * disk.f_frsize;

	struct statvfs space = {
		.f_bsize = BLOCK,
		.f_frsize = BLOCK,
		.f_blocks = (ck_space_used(repo) + room + BLOCK - 1) / BLOCK,
		.f_bfree = room / BLOCK,
		.f_bavail = room / BLOCK,
		.f_files = totals.files + totals.directories + NOMINAL_FILES,
		.f_ffree = NOMINAL_FILES,
		.f_namemax = CK_NAME_MAX,
	};
	if ((request = ck_call_take(&call)))
		fuse_reply_statfs(request, &space);
}

void ck_handle_attributes(struct fuse_lowlevel_ops *ops)
{
	ops->getattr = on_getattr;
	ops->setattr = on_setattr;
	ops->statfs = on_statfs;
}
