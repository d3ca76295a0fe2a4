/* Each fills in its share of the table of FUSE requests. */
#pragma once
#include "fs/call.h"

#include <jansson.h>

void ck_handle_names(struct fuse_lowlevel_ops *ops);
GHashTable *ck_listings_new(void);
void ck_handle_listings(struct fuse_lowlevel_ops *ops);
void ck_handle_attributes(struct fuse_lowlevel_ops *ops);
void ck_handle_xattrs(struct fuse_lowlevel_ops *ops);
void ck_handle_files(struct fuse_lowlevel_ops *ops);
void ck_handle_commands(struct fuse_lowlevel_ops *ops);

/* An entry for the call's user to put in the call's directory. */
ck_entry *ck_new_child(struct ck_call *call, const char *name, mode_t mode);
/* Sets the size of the call's file, and the time that goes with that. */
bool ck_resize(struct ck_call *call, uint64_t size, const struct ck_change *touch, GError **error);
/* Makes the call's inode's access ACL, if it has one, agree with a new mode. */
bool ck_follow_mode(struct ck_call *call, const ck_entry *entry, mode_t mode, GError **error);
json_t *ck_session_status(struct ck_session *session);
