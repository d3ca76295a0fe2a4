/* The part of edit.h that queues what was written to files, and remembers what was lost. */
#include "core/util/scope.h"
#include "fs/edit.h"

static void remember_failure(ck_view *view, const char *path, const GError *failure, bool mark)
{
	if (ck_failures_add(&view->failures, path, failure))
		g_warning("a write to '%s' failed: %s", path, failure->message);
	if (mark)
		ck_txn_post(view->repo->txn, &(struct ck_change){CK_WRITE_FAILED, .path = path},
			    NULL);
}

void ck_edit_note_failure(ck_view *view, ck_inode *inode, const GError *failure)
{
	CK_WRITE_LOCK(&view->lock);
	g_auto(ck_spot) spot = ck_inode_locate(inode, NULL);
	g_auto(ck_sighting) seen = {0};

	ck_inode_spoil(inode);
	if (spot.path)
		remember_failure(view, spot.path, failure,
				 !ck_view_find(view, &spot, &seen, NULL) ||
					 !seen.entry->write_failed);
}

void ck_edit_rejected(const struct ck_change *change, const GError *error, void *context)
{
	ck_view *view = context;
	enum ck_change_kind kind = change->kind;

	if (kind == CK_WRITE || kind == CK_CREATE || kind == CK_RENAME || kind == CK_LINK)
		remember_failure(view, change->path, error, kind == CK_WRITE);
	else if (kind != CK_WRITE_FAILED)
		g_warning("a change to '%s' was dropped: %s", change->path, error->message);
}

struct save {
	ck_view *view;
	ck_inode *inode;
	bool wait;
	ck_ticket *ticket;
	bool posted;
};

static bool queue_write(const struct ck_file_version *version, void *context, GError **error)
{
	struct save *save = context;
	ck_view *view = save->view;

	CK_WRITE_LOCK(&view->lock);
	g_auto(ck_spot) spot = ck_inode_locate(save->inode, NULL);
	g_auto(ck_sighting) known = ck_inode_recall(save->inode);
	if (!spot.path)
		return ck_fail(error, ESTALE, "it was removed");

	g_auto(ck_sighting) saved = {ck_entry_copy(known.entry, NULL),
				     ck_log_head(view->repo->data.log).epoch, CK_SEEN_LIVE};
	struct ck_change change = {CK_WRITE,
				   version->rewritten ? 0 : CK_PATCH,
				   .path = spot.path,
				   .content = version->content,
				   .claim = version->claim,
				   .mtime = known.entry->mtime};
	if (version->rewritten)
		ck_failures_move(&view->failures, spot.path, NULL);
	if (!ck_edit_enqueue(view, &change, save->wait ? &save->ticket : NULL, error))
		return false;

	save->posted = !save->wait;
	saved.entry->content = version->content;
	ck_inode_update(save->inode, &saved);
	return true;
}

static bool is_removed(ck_inode *inode)
{
	g_auto(ck_spot) spot = ck_inode_locate(inode, NULL);

	return !spot.path;
}

static bool commit_write(struct save *save, struct ck_open *open, GError **error)
{
	g_autoptr(GError) failure = NULL;

	if (ck_file_save(open->file, queue_write, save, &failure) &&
	    (!save->ticket || ck_ticket_wait(save->ticket, -1, &failure)))
		return true;
	if (is_removed(save->inode))
		return true;
	ck_file_fail(open->file, failure);
	ck_edit_note_failure(save->view, save->inode, failure);
	return ck_fail_with(error, failure);
}

bool ck_edit_save(ck_view *view, ck_inode *inode, struct ck_open *open, bool durable,
		  GError **error)
{
	struct save save = {view, inode, .wait = durable};

	CK_LOCK(&open->saving);
	if (is_removed(inode))
		return true;

	bool saved = commit_write(&save, open, error);
	g_autoptr(ck_ticket) ticket = save.ticket;
	if (saved && ticket)
		ck_chores_note_change(view->chores, NULL);
	open->posted = !ticket && (open->posted || save.posted);
	if (!saved || !durable || !open->posted)
		return saved;

	/* Draining says only that the change has had its turn. */
	g_auto(ck_spot) spot = ck_inode_locate(inode, NULL);
	open->posted = !ck_edit_drain(view, error) ||
		       (spot.path && !ck_failures_check(&view->failures, spot.path, error));
	return !open->posted;
}
