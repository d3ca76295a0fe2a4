/* Extended attributes, and the access ACL among them, which overlaps with the mode. */
#include "fs/handlers.h"

#include "core/format/xattrs.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#define ACCESS_ACL "system.posix_acl_access"

struct acl {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[];
};

/* The entries that stand for the mode's three triplets, lowest first. Returns their number. */
static size_t find_triplets(struct acl *acl, size_t size, struct posix_acl_xattr_entry *triplets[3])
{
	size_t count = size < sizeof(*acl) ? 0 : (size - sizeof(*acl)) / sizeof(acl->entries[0]);

	/* They are sorted by tag, so a mask takes the place of the owning group. */
	for (size_t i = 0; i < count; i++) {
		unsigned tag = GUINT16_FROM_LE(acl->entries[i].e_tag);

		if (tag == ACL_OTHER)
			triplets[0] = &acl->entries[i];
		if (tag == ACL_GROUP_OBJ || tag == ACL_MASK)
			triplets[1] = &acl->entries[i];
		if (tag == ACL_USER_OBJ)
			triplets[2] = &acl->entries[i];
	}
	return triplets[0] && triplets[1] && triplets[2] ? count : 0;
}

/* NULL removes it. */
static bool set_xattr(struct ck_call *call, const char *name, const void *bytes, size_t size,
		      unsigned flags, GError **error)
{
	g_autoptr(GBytes) value = bytes ? g_bytes_new(bytes, size) : NULL;
	struct ck_edit_request edit = {
		.change = {CK_SET_XATTR, flags, .xattr_name = name, .xattr_value = value},
		.at = call->inode,
	};

	return ck_edit(call->view, &edit, error);
}

bool ck_follow_mode(struct ck_call *call, const ck_entry *entry, mode_t mode, GError **error)
{
	struct posix_acl_xattr_entry *triplets[3] = {0};
	struct ck_span value;

	if (!ck_xattrs_find(entry->xattrs, ACCESS_ACL, &value))
		return true;

	g_autofree struct acl *acl = g_memdup2(value.bytes, value.size);
	if (!find_triplets(acl, value.size, triplets))
		return true;
	for (size_t i = 0; i < 3; i++)
		triplets[i]->e_perm = GUINT16_TO_LE(mode >> (3 * i) & 7);

	/* A partial checkpoint takes a chmod, and nothing else. */
	g_autoptr(GError) failure = NULL;
	return set_xattr(call, ACCESS_ACL, acl, value.size, 0, &failure) ||
	       ck_error_is(failure, EROFS) || ck_fail_with(error, failure);
}

/* This is how `cp -a` sets a mode. An ACL that says no more than a mode is not kept. */
static bool set_access_acl(struct ck_call *call, const void *bytes, size_t size, GError **error)
{
	g_autofree struct acl *acl = g_memdup2(bytes, size);
	struct posix_acl_xattr_entry *triplets[3] = {0};
	size_t count = find_triplets(acl, size, triplets);
	g_auto(ck_sighting) seen = {0};
	struct ck_span old;

	if (!count)
		return ck_fail(error, EINVAL, "not an ACL");
	if (!ck_view_recall(call->view, call->inode, &seen, error))
		return false;

	struct ck_edit_request chmod = {
		.change = {CK_SET_ATTRIBUTES, CK_SET_MODE,
			   .mode = seen.entry->mode & ALLPERMS & ~ACCESSPERMS},
		.at = call->inode,
	};
	for (size_t i = 0; i < 3; i++)
		chmod.change.mode |= (GUINT16_FROM_LE(triplets[i]->e_perm) & 7) << (3 * i);
	if (!ck_edit(call->view, &chmod, error))
		return false;
	if (count == 3 && !ck_xattrs_find(seen.entry->xattrs, ACCESS_ACL, &old))
		return true;
	return set_xattr(call, ACCESS_ACL, count > 3 ? bytes : NULL, size, 0, error);
}

static void on_setxattr(fuse_req_t request, fuse_ino_t id, const char *name, const char *value,
			size_t size, int flags)
{
	CK_CALL(call, request, id);

	if (g_str_equal(name, ACCESS_ACL))
		set_access_acl(&call, value, size, &call.error);
	else
		set_xattr(&call, name, value, size,
			  (flags & XATTR_CREATE ? CK_XATTR_CREATE : 0) |
				  (flags & XATTR_REPLACE ? CK_XATTR_REPLACE : 0),
			  &call.error);
}

static void on_removexattr(fuse_req_t request, fuse_ino_t id, const char *name)
{
	CK_CALL(call, request, id);

	/* As on a disk, removing an ACL that is not there succeeds. */
	if (!set_xattr(&call, name, NULL, 0, 0, &call.error) && ck_error_is(call.error, ENODATA) &&
	    g_str_has_prefix(name, "system.posix_acl_"))
		g_clear_error(&call.error);
}

/* A `room` of 0 asks for the size. */
static void reply_value(struct ck_call *call, const void *bytes, size_t size, size_t room)
{
	fuse_req_t request = ck_call_take(call);

	if (request && !room)
		fuse_reply_xattr(request, size);
	else if (request && size > room)
		fuse_reply_err(request, ERANGE);
	else if (request)
		fuse_reply_buf(request, bytes, size);
}

static void on_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t room)
{
	CK_CALL(call, request, id);
	g_auto(ck_sighting) seen = {0};
	struct ck_span value;

	if (!ck_view_recall(call.view, call.inode, &seen, &call.error))
		return;
	if (ck_xattrs_find(seen.entry->xattrs, name, &value))
		reply_value(&call, value.bytes, value.size, room);
	else
		ck_fail(&call.error, ENODATA, "no such attribute");
}

static void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t room)
{
	CK_CALL(call, request, id);
	g_auto(ck_sighting) seen = {0};

	if (!ck_view_recall(call.view, call.inode, &seen, &call.error))
		return;

	g_autoptr(GString) names = g_string_new("");
	struct ck_wire cursor = {.rest = ck_span_of(seen.entry->xattrs)};
	for (struct ck_xattr xattr; ck_xattrs_next(&cursor, &xattr);)
		if (call.caller.uid == 0 || !g_str_has_prefix(xattr.name, "trusted."))
			g_string_append_len(names, xattr.name, (gssize)strlen(xattr.name) + 1);
	reply_value(&call, names->str, names->len, room);
}

void ck_handle_xattrs(struct fuse_lowlevel_ops *ops)
{
	ops->setxattr = on_setxattr;
	ops->removexattr = on_removexattr;
	ops->getxattr = on_getxattr;
	ops->listxattr = on_listxattr;
}
