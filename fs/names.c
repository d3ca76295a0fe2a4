/* Looking up, making, renaming and removing names. */
#include "fs/handlers.h"

#include <stdio.h>

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	CK_CALL(call, request, parent);
	g_auto(ck_sighting) seen = {0};
	ck_inode *inode = ck_view_lookup(call.view, call.inode, name, &seen, &call.error);

	if (inode)
		ck_reply_entry(&call, inode, &seen);
	else if (seen.how == CK_SEEN_IN_SNAPSHOT && ck_error_is(call.error, ENOENT) &&
		 (request = ck_call_take(&call)))
		fuse_reply_entry(request,
				 &(struct fuse_entry_param){.entry_timeout = ck_keep_for(&seen)});
}

static void on_forget_multi(fuse_req_t request, size_t count, struct fuse_forget_data *forgets)
{
	struct ck_session *session = fuse_req_userdata(request);

	for (size_t i = 0; i < count; i++)
		ck_inodes_forget(session->view->inodes, forgets[i].ino, forgets[i].nlookup);
	fuse_reply_none(request);
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
	on_forget_multi(request, 1, &(struct fuse_forget_data){id, lookups});
}

ck_entry *ck_new_child(struct ck_call *call, const char *name, mode_t mode)
{
	g_auto(ck_sighting) parent = ck_inode_recall(call->inode);
	bool inherits_group = parent.entry->mode & S_ISGID;
	ck_entry *entry =
		ck_entry_new(name, mode | (inherits_group && S_ISDIR(mode) ? S_ISGID : 0));

	entry->uid = call->caller.uid;
	entry->gid = inherits_group ? parent.entry->gid : call->caller.gid;
	entry->mtime = ck_timespec_of(ck_clock_wall());
	return entry;
}

static void make_name(struct ck_call *call, struct ck_edit_request *edit)
{
	if (ck_edit(call->view, edit, &call->error))
		ck_reply_entry(call, edit->made, &edit->seen);
	ck_sighting_clear(&edit->seen);
}

static void make_entry(struct ck_call *call, ck_entry *entry)
{
	make_name(call, &(struct ck_edit_request){{CK_CREATE, CK_EXCLUSIVE, .entry = entry},
						  .at = call->inode,
						  .name = entry->name});
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		     dev_t device)
{
	CK_CALL(call, request, parent);
	g_autoptr(ck_entry) entry = ck_new_child(&call, name, mode);

	entry->device = S_ISCHR(mode) || S_ISBLK(mode) ? device : 0;
	make_entry(&call, entry);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	on_mknod(request, parent, name, S_IFDIR | mode, 0);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
	CK_CALL(call, request, parent);
	g_autoptr(ck_entry) entry = ck_new_child(&call, name, S_IFLNK | ACCESSPERMS);

	entry->target = g_strdup(target);
	make_entry(&call, entry);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
	CK_CALL(call, request, id);
	g_auto(ck_sighting) seen = {0};

	if (ck_view_recall(call.view, call.inode, &seen, &call.error) &&
	    (request = ck_call_take(&call)))
		fuse_reply_readlink(request, seen.entry->target);
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
	CK_CALL(call, request, id);
	g_autoptr(ck_inode) to = ck_inodes_get(call.view->inodes, parent);

	ck_call_pull_writes(&call);
	if (!call.open || ck_edit_save(call.view, call.inode, call.open, false, &call.error))
		make_name(&call, &(struct ck_edit_request){.change.kind = CK_LINK,
							   .at = call.inode,
							   .to = to,
							   .to_name = name});
}

static void remove_name(fuse_req_t request, fuse_ino_t parent, const char *name,
			enum ck_change_kind kind)
{
	CK_CALL(call, request, parent);

	ck_edit(call.view,
		&(struct ck_edit_request){.change.kind = kind, .at = call.inode, .name = name},
		&call.error);
}

static void on_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	remove_name(request, parent, name, CK_UNLINK);
}

static void on_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	remove_name(request, parent, name, CK_RMDIR);
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *name, fuse_ino_t to_parent,
		      const char *to_name, unsigned flags)
{
	CK_CALL(call, request, parent);
	g_autoptr(ck_inode) to = ck_inodes_get(call.view->inodes, to_parent);
	struct ck_edit_request edit = {
		.change = {.kind = CK_RENAME, .flags = flags & RENAME_NOREPLACE ? CK_EXCLUSIVE : 0},
		.at = call.inode,
		.name = name,
		.to = to,
		.to_name = to_name,
	};

	if (flags & ~RENAME_NOREPLACE)
		ck_fail(&call.error, EINVAL, "names cannot be exchanged");
	else
		ck_edit(call.view, &edit, &call.error);
}

void ck_handle_names(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = on_lookup;
	ops->forget = on_forget;
	ops->forget_multi = on_forget_multi;
	ops->mknod = on_mknod;
	ops->mkdir = on_mkdir;
	ops->symlink = on_symlink;
	ops->readlink = on_readlink;
	ops->link = on_link;
	ops->unlink = on_unlink;
	ops->rmdir = on_rmdir;
	ops->rename = on_rename;
}
