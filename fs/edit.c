#include "fs/edit.h"

#include "core/format/xattrs.h"
#include "core/ops/mount/seal_rules.h"
#include "core/ops/warm.h"
#include "core/util/scope.h"

/* close(2) returns before the kernel tells us that the file is released. */
#define RELEASE_WAIT CK_SECOND

/* A request on its way through the queue. */
struct edit {
	struct ck_edit_request *request;
	struct ck_change change;
	ck_spot spot, destination;
	ck_sighting subject; /* as it was */
	ck_sighting replaced;
	char *sealed; /* the path, after the change, of the checkpoint that it makes */
	char *busy;   /* the same before the change, if that was refused for a writer */
	ck_ticket *ticket;
	ck_inode *removed;
};

static void clear_edit(struct edit *edit)
{
	ck_spot_clear(&edit->spot);
	ck_spot_clear(&edit->destination);
	ck_sighting_clear(&edit->subject);
	ck_sighting_clear(&edit->replaced);
	g_clear_pointer(&edit->sealed, g_free);
	g_clear_pointer(&edit->busy, g_free);
	g_clear_pointer(&edit->ticket, ck_ticket_free);
	g_clear_pointer(&edit->removed, ck_inode_unref);
}

bool ck_edit_drain(ck_view *view, GError **error)
{
	g_autoptr(ck_ticket) ticket = ck_txn_barrier(view->repo->txn);

	return ck_ticket_wait(ticket, -1, error);
}

char *ck_edit_await_writers(ck_view *view, const char *directory)
{
	int64_t deadline = ck_clock_steady() + RELEASE_WAIT;
	char *writer;

	while ((writer = ck_inodes_find_writer(view->inodes, directory)) &&
	       ck_clock_steady() < deadline) {
		g_free(writer);
		ck_clock_sleep(CK_MILLISECOND);
	}
	return writer;
}

/*
 * Changes the inode's own entry. Taking it from the tree instead could bring in another host's
 * contents, which the kernel has not been told of.
 */
static void apply_to_inode(ck_inode *inode, const ck_sighting *fallback,
			   const struct ck_change *change)
{
	g_auto(ck_sighting) known = ck_inode_recall(inode);
	const ck_sighting *old = known.entry ? &known : fallback;
	g_auto(ck_sighting) new = {ck_entry_copy(old->entry, NULL), old->epoch, CK_SEEN_LIVE};

	if (change->kind == CK_SET_XATTR) {
		struct ck_span value = ck_span_of(change->xattr_value);

		ck_xattrs_set(&new.entry->xattrs, change->xattr_name,
			      change->xattr_value ? &value : NULL, NULL);
	} else {
		ck_change_set_attributes(change, new.entry);
	}
	ck_inode_update(inode, &new);
}

bool ck_edit_locally(ck_view *view, ck_inode *inode, const struct ck_change *change, GError **error)
{
	g_auto(ck_sighting) seen = {0};

	if (!ck_view_recall(view, inode, &seen, error))
		return false;

	CK_WRITE_LOCK(&view->lock);
	apply_to_inode(inode, &seen, change);
	return true;
}

static bool is_about_attributes(enum ck_change_kind kind)
{
	return kind == CK_SET_ATTRIBUTES || kind == CK_SET_XATTR;
}

/* Decides whether the change seals, and refuses that while the kernel may hold unwritten data. */
static bool plan_seal(ck_view *view, struct edit *edit, GError **error)
{
	struct ck_change *change = &edit->change;
	const char *before = change->path;

	if (change->kind == CK_RENAME)
		change->flags |=
			ck_seal_rules_match(view->options->seal_rules, edit->subject.entry->mode,
					    edit->request->name, edit->request->to_name);
	if (change->flags & CK_THEN_SEAL_PARENT)
		before = edit->sealed = ck_path_parent(change->destination);
	else if (change->flags & CK_THEN_SEAL || change->kind == CK_SEAL)
		edit->sealed = g_strdup(change->destination ?: change->path);

	g_autofree char *writer = edit->sealed ? ck_inodes_find_writer(view->inodes, before) : NULL;
	if (!writer)
		return true;
	edit->busy = g_strdup(before);
	return ck_fail(error, EBUSY, "cannot seal '%s': '%s' is open for writing", before, writer);
}

static bool prepare(ck_view *view, struct edit *edit, GError **error)
{
	struct ck_edit_request *request = edit->request;

	edit->spot = ck_inode_locate(request->at, request->name);
	if (request->to)
		edit->destination = ck_inode_locate(request->to, request->to_name);
	edit->change = request->change;
	edit->change.path = edit->spot.path;
	edit->change.destination = edit->destination.path;
	if (!edit->spot.path || (request->to && !edit->destination.path))
		return ck_fail(error, ENOENT, "it was removed");
	if (!ck_view_check_checkpoint(view, request->at, error) ||
	    (request->to && !ck_view_check_checkpoint(view, request->to, error)))
		return false;

	if (edit->change.kind == CK_RENAME)
		ck_view_find(view, &edit->destination, &edit->replaced, NULL);
	if (edit->change.kind != CK_CREATE) {
		ck_view_find(view, &edit->spot, &edit->subject, error);
		return edit->subject.entry && plan_seal(view, edit, error);
	}
	/* Another host was first. The kernel looks again, and checks that file's permissions. */
	return edit->change.flags & CK_EXCLUSIVE ||
	       !ck_view_find(view, &edit->spot, &edit->subject, NULL) ||
	       ck_fail(error, ESTALE, "it exists by now");
}

static bool must_wait(ck_view *view, const struct edit *edit)
{
	enum ck_change_kind kind = edit->change.kind;

	if (edit->sealed)
		return true;
	if (view->options->async || is_about_attributes(kind))
		return false;
	if (kind == CK_UNLINK || kind == CK_RMDIR)
		return ck_view_seal_above(view, edit->change.path) != CK_PARTIAL;
	/* Creating a file rides with its close, unless the creation is a claim to the name. */
	return kind != CK_CREATE || edit->change.flags & CK_EXCLUSIVE;
}

bool ck_edit_enqueue(ck_view *view, const struct ck_change *change, ck_ticket **ticket,
		     GError **error)
{
	if (ticket ? !(*ticket = ck_txn_submit(view->repo->txn, change, error))
		   : !ck_txn_post(view->repo->txn, change, error))
		return false;
	if (!ticket)
		ck_chores_note_change(view->chores, NULL);
	return true;
}

static bool adopt_new(ck_view *view, struct edit *edit, GError **error)
{
	struct ck_edit_request *request = edit->request;
	bool is_link = request->to;
	const ck_spot *spot = is_link ? &edit->destination : &edit->spot;

	if (!ck_view_find(view, spot, &request->seen, error))
		return false;
	if (is_link && request->seen.entry->link_id)
		ck_inode_link(request->at, request->to, request->to_name, request->seen.entry);
	request->made = ck_inode_adopt(is_link ? request->to : request->at,
				       is_link ? request->to_name : request->name, &request->seen);
	if (request->opens) {
		request->open = ck_inode_open(request->made, &view->files, &request->seen, true);
		request->open->posted |= !edit->ticket;
	}
	return true;
}

static bool apply_to_inodes(ck_view *view, struct edit *edit, GError **error)
{
	struct ck_edit_request *request = edit->request;

	switch (edit->change.kind) {
	case CK_CREATE:
	case CK_LINK:
		return adopt_new(view, edit, error);
	case CK_UNLINK:
	case CK_RMDIR:
		ck_inode_thaw(request->at);
		edit->removed = ck_inode_remove(request->at, request->name, &edit->subject);
		break;
	case CK_RENAME:
		if (edit->replaced.entry)
			edit->removed =
				ck_inode_remove(request->to, request->to_name, &edit->replaced);
		ck_inode_move(request->at, request->name, request->to, request->to_name);
		break;
	case CK_SET_ATTRIBUTES:
	case CK_SET_XATTR:
		ck_inode_thaw(request->at);
		apply_to_inode(request->at, &edit->subject, &edit->change);
		break;
	default:
		break;
	}
	return true;
}

static bool begin(ck_view *view, struct edit *edit, GError **error)
{
	CK_WRITE_LOCK(&view->lock);
	if (!prepare(view, edit, error))
		return false;
	if (edit->change.kind == CK_CREATE && !edit->subject.entry)
		ck_failures_move(&view->failures, edit->change.path, NULL);
	return ck_edit_enqueue(view, &edit->change, must_wait(view, edit) ? &edit->ticket : NULL,
			       error) &&
	       apply_to_inodes(view, edit, error);
}

static void undo(ck_view *view, struct edit *edit)
{
	struct ck_edit_request *request = edit->request;

	if (g_steal_pointer(&request->open))
		ck_inode_close(request->made, true);
	g_clear_pointer(&request->made, ck_inode_unref);
	ck_sighting_clear(&request->seen);

	CK_WRITE_LOCK(&view->lock);
	if (edit->change.kind == CK_RENAME)
		ck_inode_move(request->to, request->to_name, request->at, request->name);
	if (edit->removed)
		ck_inode_restore(edit->removed);
}

/* Freezes the new checkpoint now, so that its very first reader needs no store. */
static void freeze(ck_view *view, const struct edit *edit)
{
	const struct ck_edit_request *request = edit->request;
	g_auto(ck_sighting) seen = {0};

	if (edit->change.flags & CK_THEN_SEAL) {
		g_autoptr(ck_inode) inode =
			ck_view_lookup(view, request->to, request->to_name, &seen, NULL);
	} else {
		ck_view_look(view, request->to ?: request->at, &seen, NULL);
	}
}

static bool finish(ck_view *view, struct edit *edit, GError **error)
{
	const struct ck_change *change = &edit->change;

	if (edit->ticket && !ck_ticket_wait(edit->ticket, -1, error)) {
		undo(view, edit);
		return false;
	}
	if (change->kind == CK_RENAME)
		ck_failures_move(&view->failures, change->destination, NULL);
	if (change->kind == CK_RENAME || change->kind == CK_UNLINK || change->kind == CK_RMDIR)
		ck_failures_move(&view->failures, change->path, change->destination);
	if (edit->sealed)
		freeze(view, edit);
	if (edit->ticket)
		ck_chores_note_change(view->chores, edit->sealed);
	return true;
}

/* Whether a change that was refused before it was queued deserves a second try. */
static bool may_pass_now(ck_view *view, const struct edit *edit, const GError *refusal)
{
	if (edit->busy) {
		g_autofree char *writer = ck_edit_await_writers(view, edit->busy);

		return !writer;
	}

	/* Another host may have removed what is in the way: a file, pin, failure or seal. */
	uint64_t version = ck_txn_foreign_version(view->repo->txn);
	return (ck_error_is(refusal, ENOTEMPTY) || ck_error_is(refusal, EPERM) ||
		ck_error_is(refusal, EIO) || ck_error_is(refusal, EROFS) ||
		ck_error_is(refusal, EINVAL)) &&
	       ck_view_refresh(view, 0, NULL) && version != ck_txn_foreign_version(view->repo->txn);
}

bool ck_edit(ck_view *view, struct ck_edit_request *request, GError **error)
{
	struct edit edit __attribute__((cleanup(clear_edit))) = {.request = request};
	g_autoptr(GError) refusal = NULL;

	if (view->options->read_only)
		return ck_fail(error, EROFS, "the mount is read-only");
	if (begin(view, &edit, &refusal))
		return finish(view, &edit, error);
	if (!edit.spot.path && is_about_attributes(request->change.kind))
		return ck_edit_locally(view, request->at, &request->change, error);
	if (!may_pass_now(view, &edit, refusal))
		return ck_fail_with(error, refusal);
	clear_edit(&edit);
	return begin(view, &edit, error) && finish(view, &edit, error);
}
