/*
 * One request from the kernel. Its scope's end answers it, with `error` or with success, unless the
 * handler has. A caller that got a signal while the store keeps it waiting is answered EINTR by the
 * watchdog instead; the handler runs to its end unheard.
 */
#pragma once
#include "fs/edit.h"

#include <fuse_lowlevel.h>

struct ck_session {
	struct fuse_session *fuse;
	ck_view *view;
	ck_readahead *readahead;
	int64_t started_at; /* wall clock */

	pthread_mutex_t lock; /* guards the rest */
	GQueue calls;	      /* the unanswered ones, oldest first */
	GHashTable *listings; /* the open ones: an unmount drops releases that are on their way */
};

struct ck_call {
	struct ck_session *session;
	ck_view *view;
	struct fuse_ctx caller;
	ck_inode *inode;
	struct ck_open *open; /* if the inode is an open file */
	GError *error;
	bool resizes; /* the kernel must hear how it ended, or have the file's size wrong */

	fuse_req_t request; /* guarded by the session's lock */
	GList link;
	int64_t started_at;
};

#define CK_CALL(name, request, id)                                                                 \
	struct ck_call name __attribute__((cleanup(ck_call_end)));                                 \
	ck_call_begin(&(name), request, id)

void ck_call_begin(struct ck_call *call, fuse_req_t request, fuse_ino_t id);
void ck_call_end(struct ck_call *call);
/* The request, for the handler to answer; NULL if the watchdog has. */
fuse_req_t ck_call_take(struct ck_call *call);
/* The watchdog's round. */
void ck_calls_interrupt(struct ck_session *session);

/* How long the kernel may keep what was seen, in seconds. */
double ck_keep_for(const ck_sighting *seen);
struct fuse_entry_param ck_describe(ck_inode *inode, const ck_sighting *seen);
/* Hands the reference to `inode` to the kernel. */
void ck_reply_entry(struct ck_call *call, ck_inode *inode, const ck_sighting *seen);
/* The kernel does not write back before every request that depends on a file's contents. */
void ck_call_pull_writes(struct ck_call *call);
