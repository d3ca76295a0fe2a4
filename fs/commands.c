/* The mount's side of control.h. */
#include "fs/handlers.h"

#include "fs/protocol.h"

#include <unistd.h>

static bool put_answer(struct ck_answer *answer, const void *bytes, size_t size, GError **error)
{
	if (size > sizeof(answer->bytes))
		return ck_fail(error, ENAMETOOLONG, "the mount's answer is too long");
	memcpy(answer->bytes, bytes, size);
	answer->size = size;
	return true;
}

static bool tell_place(struct ck_call *call, struct ck_answer *answer, GError **error)
{
	const struct ck_mount_options *options = call->view->options;
	g_auto(ck_spot) spot = ck_inode_locate(call->inode, NULL);

	if (!spot.path)
		return ck_fail(error, ENOENT, "the directory was removed");

	g_autoptr(GVariant) place = g_variant_ref_sink(
		g_variant_new(CK_PLACE_FORMAT, options->url, options->cache_directories, spot.path,
			      geteuid(), call->view->repo->offline));
	return put_answer(answer, g_variant_get_data(place), g_variant_get_size(place), error);
}

static bool drain(struct ck_call *call, struct ck_answer *answer, GError **error)
{
	return ck_edit_drain(call->view, error);
}

/* The kernel holds no lock during an ioctl, so it can be told to forget things from here. */
static void invalidate(struct ck_call *call, ck_inode *inode)
{
	struct fuse_session *fuse = call->session->fuse;
	g_auto(ck_sighting) seen = {0};
	g_autofree char *name = NULL;
	g_autoptr(ck_inode) parent = ck_inode_parent(inode, &name);

	ck_view_look(call->view, inode, &seen, NULL);
	if (ck_inode_is_current(inode))
		fuse_lowlevel_notify_inval_inode(fuse, ck_inode_id(inode), -1, 0);
	else
		fuse_lowlevel_notify_inval_entry(fuse, ck_inode_id(parent), name, strlen(name));
}

static bool synchronise(struct ck_call *call, struct ck_answer *answer, GError **error)
{
	if (!ck_edit_drain(call->view, error) || !ck_view_refresh(call->view, 0, error))
		return false;

	g_autoptr(GPtrArray) cached =
		ck_inodes_seen_since(call->view->inodes, ck_clock_steady() - 2 * CK_MAX_AGE);
	for (size_t i = 0; i < cached->len; i++)
		invalidate(call, cached->pdata[i]);
	return true;
}

static bool seal(struct ck_call *call, struct ck_answer *answer, GError **error)
{
	g_auto(ck_sighting) seen = ck_inode_recall(call->inode);
	uid_t user = call->caller.uid;

	/* The kernel has checked only that the caller may read the directory. */
	if (user != 0 && user != geteuid() && user != seen.entry->uid)
		return ck_fail(error, EPERM, "only the directory's owner may seal it");
	return ck_edit(call->view,
		       &(struct ck_edit_request){.change.kind = CK_SEAL, .at = call->inode}, error);
}

static bool tell_status(struct ck_call *call, struct ck_answer *answer, GError **error)
{
	json_auto_t *status = ck_session_status(call->session);
	g_autofree char *text = json_dumps(status, JSON_COMPACT);

	return put_answer(answer, text, strlen(text), error);
}

static bool settle(struct ck_call *call, struct ck_answer *answer, GError **error)
{
	struct ck_daemon ids = {getpid(), call->caller.pid};

	g_free(ck_edit_await_writers(call->view, ""));
	return ck_edit_drain(call->view, error) && put_answer(answer, &ids, sizeof(ids), error);
}

static bool (*const commands[CK_REQUEST_COUNT])(struct ck_call *, struct ck_answer *, GError **) = {
	[CK_ASK_PLACE] = tell_place, [CK_ASK_DRAIN] = drain,	    [CK_ASK_SYNC] = synchronise,
	[CK_ASK_SEAL] = seal,	     [CK_ASK_STATUS] = tell_status, [CK_ASK_SETTLE] = settle,
};

static void on_ioctl(fuse_req_t request, fuse_ino_t id, unsigned number, void *argument,
		     struct fuse_file_info *info, unsigned flags, const void *in, size_t in_size,
		     size_t out_size)
{
	CK_CALL(call, request, id);
	unsigned which = _IOC_NR(number);
	struct ck_answer answer = {0};
	g_autoptr(GError) error = NULL;

	if (!(flags & FUSE_IOCTL_DIR) || which >= CK_REQUEST_COUNT || number != CK_IOCTL(which)) {
		ck_fail(&call.error, ENOTTY, "unknown ioctl");
		return;
	}
	ck_view_excuse(call.view);
	if (!commands[which](&call, &answer, &error)) {
		answer.code = error->code;
		put_answer(&answer, error->message,
			   MIN(strlen(error->message), sizeof(answer.bytes)), NULL);
	}
	if ((request = ck_call_take(&call)))
		fuse_reply_ioctl(request, 0, &answer, sizeof(answer));
}

void ck_handle_commands(struct fuse_lowlevel_ops *ops)
{
	ops->ioctl = on_ioctl;
}
