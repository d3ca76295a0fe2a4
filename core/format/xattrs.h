/* An entry's extended attributes: names and values in one string, sorted by name. NULL is none. */
#pragma once
#include "core/format/wire.h"

#define CK_XATTR_NAME_MAX 255
#define CK_XATTR_VALUE_MAX 65536

struct ck_xattr {
	char name[CK_XATTR_NAME_MAX + 1];
	struct ck_span value;
};

/* Steps through them: start with (struct ck_wire){.rest = ck_span_of(xattrs)}. */
bool ck_xattrs_next(struct ck_wire *cursor, struct ck_xattr *xattr);
bool ck_xattrs_find(GBytes *xattrs, const char *name, struct ck_span *value);
/* Replaces *xattrs with a copy in which `name` is set, or removed if `value` is NULL. */
bool ck_xattrs_set(GBytes **xattrs, const char *name, const struct ck_span *value, GError **error);
bool ck_xattrs_are_valid(struct ck_span xattrs);
