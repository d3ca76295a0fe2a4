/* A mount's changes: from inodes to paths and into the queue, and which of them a caller awaits. */
#pragma once
#include "fs/view.h"

struct ck_edit_request {
	struct ck_change change; /* without its paths */
	ck_inode *at;
	const char *name; /* in `at`, or NULL if `at` is the subject */
	ck_inode *to;
	const char *to_name;
	bool opens; /* CK_CREATE: the caller gets the new file open for writing */

	/* For CK_CREATE and CK_LINK, the results. */
	ck_inode *made;
	ck_sighting seen;
	struct ck_open *open;
};

/* Any change but a write. Returns when the mount's promise for it is kept. */
bool ck_edit(ck_view *view, struct ck_edit_request *request, GError **error);
/* Gives the inode new attributes, and tells nobody else. */
bool ck_edit_locally(ck_view *view, ck_inode *inode, const struct ck_change *change,
		     GError **error);

/* With a NULL `ticket`, nobody waits for it. The caller holds the view's lock for writing. */
bool ck_edit_enqueue(ck_view *view, const struct ck_change *change, ck_ticket **ticket,
		     GError **error);

/* Queues what was written to a file. If `durable`, it and all before it are in the store then. */
bool ck_edit_save(ck_view *view, ck_inode *inode, struct ck_open *open, bool durable,
		  GError **error);
/* Remembers that a file lacks something that was written to it. */
void ck_edit_note_failure(ck_view *view, ck_inode *inode, const GError *failure);
/* Waits until all that is queued is in the store. */
bool ck_edit_drain(ck_view *view, GError **error);
/* Gives the kernel a moment to release files that were closed. Returns one still open, or NULL. */
char *ck_edit_await_writers(ck_view *view, const char *directory);

/* A ck_rejected_fn, whose context is the view. */
void ck_edit_rejected(const struct ck_change *change, const GError *error, void *view);
