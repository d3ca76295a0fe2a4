#include "fs/call.h"

#include "core/util/scope.h"

/* Many programs get signals all the time, and few expect EINTR from a disk. */
#define PATIENCE (2 * CK_SECOND)

void ck_call_begin(struct ck_call *call, fuse_req_t request, fuse_ino_t id)
{
	struct ck_session *session = fuse_req_userdata(request);

	*call = (struct ck_call){
		.session = session,
		.view = session->view,
		.caller = *fuse_req_ctx(request),
		.inode = ck_inodes_get(session->view->inodes, id),
		.request = request,
		.link.data = call,
		.started_at = ck_clock_steady(),
	};
	call->open = ck_inode_open(call->inode, &call->view->files, NULL, false);

	CK_LOCK(&session->lock);
	g_queue_push_tail_link(&session->calls, &call->link);
}

static fuse_req_t take(struct ck_call *call)
{
	if (call->request)
		g_queue_unlink(&call->session->calls, &call->link);
	return g_steal_pointer(&call->request);
}

fuse_req_t ck_call_take(struct ck_call *call)
{
	CK_LOCK(&call->session->lock);
	return take(call);
}

void ck_calls_interrupt(struct ck_session *session)
{
	int64_t now = ck_clock_steady();

	CK_LOCK(&session->lock);
	for (GList *link = session->calls.head; link;) {
		struct ck_call *call = link->data;

		link = link->next;
		if (now - call->started_at < PATIENCE || !fuse_req_interrupted(call->request))
			continue;
		if (call->resizes)
			ck_inode_spoil(call->inode);
		fuse_reply_err(take(call), EINTR);
	}
}

/* Trouble with the store or its data is EIO, whatever code it came with, and the log says more. */
static int errno_for(const struct ck_call *call)
{
	static const int plain[] = {
		E2BIG,	EBUSY,	 EDQUOT,       EEXIST, EFBIG,  EINVAL, EISDIR,	ELOOP,
		EMLINK, ENODATA, ENAMETOOLONG, ENOENT, ENOSPC, ENOSYS, ENOTDIR, ENOTEMPTY,
		ENOTTY, ENXIO,	 EOPNOTSUPP,   EPERM,  ERANGE, EROFS,  ESTALE,	EXDEV,
	};

	if (!call->error)
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(plain); i++)
		if (ck_error_is(call->error, plain[i]))
			return plain[i];

	g_auto(ck_spot) spot = ck_inode_locate(call->inode, NULL);
	g_warning("/%s: %s", spot.path ?: "(removed)", call->error->message);
	return EIO;
}

void ck_call_end(struct ck_call *call)
{
	fuse_req_t request = ck_call_take(call);

	if (request)
		fuse_reply_err(request, errno_for(call));
	if (call->open)
		ck_inode_close(call->inode, false);
	ck_inode_unref(call->inode);
	g_clear_error(&call->error);
}

double ck_keep_for(const ck_sighting *seen)
{
	return (double)(seen->how == CK_SEEN_IN_SNAPSHOT ? 365 * CK_DAY : CK_MAX_AGE) / CK_SECOND;
}

struct fuse_entry_param ck_describe(ck_inode *inode, const ck_sighting *seen)
{
	return (struct fuse_entry_param){
		.ino = ck_inode_id(inode),
		.attr = ck_inode_stat(inode, seen->entry),
		.attr_timeout = ck_keep_for(seen),
		.entry_timeout = ck_keep_for(seen),
	};
}

void ck_reply_entry(struct ck_call *call, ck_inode *inode, const ck_sighting *seen)
{
	struct fuse_entry_param entry = ck_describe(inode, seen);
	fuse_req_t request = ck_call_take(call);

	if (!request || fuse_reply_entry(request, &entry) != 0)
		ck_inode_unref(inode);
}

void ck_call_pull_writes(struct ck_call *call)
{
	if (call->open && call->open->writers)
		fuse_lowlevel_notify_inval_inode(call->session->fuse, ck_inode_id(call->inode), 0,
						 0);
}
