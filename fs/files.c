/* Opening, reading, writing and closing files. A handle says only whether it may write. */
#include "fs/handlers.h"

#include "core/util/scope.h"

#include <limits.h>

static void describe_handle(struct fuse_file_info *info, bool writer)
{
	info->fh = writer;
	info->noflush = !writer;
	/* Contents that another host replaces get a new inode, so the old pages are never wrong. */
	info->keep_cache = true;
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	CK_CALL(call, request, id);
	int access = info->flags & O_ACCMODE;
	bool writer = access != O_RDONLY;

	if (!ck_view_open(call.view, call.inode, access, call.caller.pid, &call.error))
		return;
	describe_handle(info, writer);
	if (!(request = ck_call_take(&call)) || fuse_reply_open(request, info) != 0)
		ck_inode_close(call.inode, writer);
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		      struct fuse_file_info *info)
{
	CK_CALL(call, request, parent);
	g_autoptr(ck_entry) entry = ck_new_child(&call, name, mode);
	struct ck_edit_request edit = {
		.change = {CK_CREATE, info->flags & O_EXCL ? CK_EXCLUSIVE : 0, .entry = entry},
		.at = call.inode,
		.name = name,
		.opens = true,
	};

	if (!ck_edit(call.view, &edit, &call.error))
		return;
	/* Another host may be creating the same name, with contents. */
	if ((info->flags & (O_TRUNC | O_EXCL)) == O_TRUNC)
		ck_file_truncate(edit.open->file, 0, NULL);

	struct fuse_entry_param made = ck_describe(edit.made, &edit.seen);
	ck_sighting_clear(&edit.seen);
	describe_handle(info, true);
	if (!(request = ck_call_take(&call)) || fuse_reply_create(request, &made, info) != 0) {
		ck_inode_close(edit.made, true);
		ck_inode_unref(edit.made);
	}
}

static bool save_on_close(struct ck_call *call, struct ck_open *open, GError **error)
{
	return ck_edit_save(call->view, call->inode, open, !call->view->options->async, error);
}

static void on_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	CK_CALL(call, request, id);

	if (info->fh)
		save_on_close(&call, call.open, &call.error);
}

static void on_fsync(fuse_req_t request, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
	CK_CALL(call, request, id);
	bool commits = ck_file_is_dirty(call.open->file);

	if (ck_edit_save(call.view, call.inode, call.open, true, &call.error) && !commits)
		ck_edit_drain(call.view, &call.error);
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	CK_CALL(call, request, id);

	/*
	 * Writes through a mapping come after the last flush. Nobody is left to hear an error.
	 * A release can also come after the next writer's open, whose changes are not ours to save.
	 */
	if (info->fh && ck_file_is_dirty(call.open->file) && call.open->writers == 1)
		save_on_close(&call, call.open, NULL);
	ck_inode_close(call.inode, info->fh);
	/* A truncate(2) that came meanwhile took us for a writer, and left the saving to us. */
	if (info->fh && ck_file_is_dirty(call.open->file) && !call.open->writers)
		save_on_close(&call, call.open, NULL);
}

static void reply_pieces(fuse_req_t request, const GPtrArray *pieces)
{
	g_autofree struct iovec *vector = g_new(struct iovec, pieces->len);
	size_t count = pieces->len;

	for (size_t i = 0; i < count; i++)
		vector[i].iov_base = (void *)g_bytes_get_data(pieces->pdata[i], &vector[i].iov_len);
	if (count < IOV_MAX) {
		fuse_reply_iov(request, vector, (int)count);
		return;
	}

	g_autoptr(GByteArray) joined = g_byte_array_new();
	for (size_t i = 0; i < count; i++)
		g_byte_array_append(joined, vector[i].iov_base, vector[i].iov_len);
	fuse_reply_buf(request, (char *)joined->data, joined->len);
}

static void read_on_in_directory(struct ck_call *call, uint64_t left)
{
	g_autofree char *name = NULL;
	g_autoptr(ck_inode) parent = ck_inode_parent(call->inode, &name);
	g_auto(ck_sighting) directory = ck_inode_recall(parent);

	ck_readahead_past_file(call->session->readahead, directory.entry, ck_inode_number(parent),
			       name, left);
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
		    struct fuse_file_info *info)
{
	CK_CALL(call, request, id);
	struct ck_open *open = call.open;
	bool near_end =
		!open->written && ck_readahead_in_file(call.session->readahead, &open->readers,
						       &open->content, offset, size);
	g_autoptr(GPtrArray) pieces = ck_file_read(open->file, offset, size, &call.error);

	if (!pieces || !(request = ck_call_take(&call)))
		return;
	reply_pieces(request, pieces);
	if (near_end)
		read_on_in_directory(&call,
				     open->content.size - MIN(open->content.size, offset + size));
}

static ck_file *begin_change(struct ck_call *call, struct ck_open *open)
{
	CK_LOCK(&call->session->lock);
	call->resizes = true;
	open->written = true;
	return open->file;
}

/* After a failed write the kernel sends no flush, so this is the time to remember it. */
static bool end_change(struct ck_call *call, bool succeeded)
{
	if (!succeeded && !ck_error_is(call->error, EFBIG))
		ck_edit_note_failure(call->view, call->inode, call->error);
	return succeeded;
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *bytes, size_t size,
		     off_t offset, struct fuse_file_info *info)
{
	CK_CALL(call, request, id);

	if (!ck_file_write(begin_change(&call, call.open), offset, bytes, size, &call.error))
		ck_edit_note_failure(call.view, call.inode, call.error);
	else if ((request = ck_call_take(&call)))
		fuse_reply_write(request, size);
}

bool ck_resize(struct ck_call *call, uint64_t size, const struct ck_change *touch, GError **error)
{
	/* With no writer, this is truncate(2): nobody will close the file. */
	bool alone = !call->open || !call->open->writers;
	struct ck_open *open =
		alone ? ck_view_open(call->view, call->inode, O_WRONLY, call->caller.pid, error)
		      : ck_inode_open(call->inode, &call->view->files, NULL, true);
	if (!open)
		return false;

	pthread_mutex_lock(&open->saving);
	bool resized = end_change(call, ck_file_truncate(begin_change(call, open), size, error)) &&
		       ck_edit_locally(call->view, call->inode, touch, error);
	pthread_mutex_unlock(&open->saving);
	if (resized && (alone || open->writers == 1))
		resized = save_on_close(call, open, error);
	ck_inode_close(call->inode, true);
	return resized;
}

static void on_fallocate(fuse_req_t request, fuse_ino_t id, int mode, off_t offset, off_t size,
			 struct fuse_file_info *info)
{
	CK_CALL(call, request, id);
	int zeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;

	if (mode & ~(zeroing | FALLOC_FL_KEEP_SIZE))
		ck_fail(&call.error, EOPNOTSUPP, "ranges cannot be moved");
	else
		end_change(&call, ck_file_allocate(begin_change(&call, call.open), offset, size,
						   mode & zeroing, !(mode & FALLOC_FL_KEEP_SIZE),
						   &call.error));
}

static void on_copy_file_range(fuse_req_t request, fuse_ino_t from_id, off_t from_offset,
			       struct fuse_file_info *from_info, fuse_ino_t id, off_t offset,
			       struct fuse_file_info *info, size_t size, int flags)
{
	struct ck_view *view = ((struct ck_session *)fuse_req_userdata(request))->view;
	g_autoptr(ck_inode) from = ck_inodes_get(view->inodes, from_id);
	struct ck_open *source = ck_inode_open(from, &view->files, NULL, false);
	CK_CALL(call, request, id);
	uint64_t copied = MIN(size, INT32_MAX);

	if (end_change(&call, ck_file_copy(begin_change(&call, call.open), offset, source->file,
					   from_offset, &copied, &call.error)) &&
	    (request = ck_call_take(&call)))
		fuse_reply_write(request, copied);
	ck_inode_close(from, false);
}

static void on_lseek(fuse_req_t request, fuse_ino_t id, off_t offset, int whence,
		     struct fuse_file_info *info)
{
	CK_CALL(call, request, id);
	uint64_t found = offset;

	ck_call_pull_writes(&call);
	if (ck_file_seek(call.open->file, &found, whence == SEEK_DATA, &call.error) &&
	    (request = ck_call_take(&call)))
		fuse_reply_lseek(request, (off_t)found);
}

void ck_handle_files(struct fuse_lowlevel_ops *ops)
{
	ops->open = on_open;
	ops->create = on_create;
	ops->flush = on_flush;
	ops->fsync = on_fsync;
	ops->release = on_release;
	ops->read = on_read;
	ops->write = on_write;
	ops->fallocate = on_fallocate;
	ops->copy_file_range = on_copy_file_range;
	ops->lseek = on_lseek;
}
