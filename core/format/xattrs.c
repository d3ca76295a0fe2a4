#include "core/format/xattrs.h"

#include "core/format/entry.h"

bool ck_xattrs_next(struct ck_wire *cursor, struct ck_xattr *xattr)
{
	if (!cursor->rest.size)
		return false;

	size_t size = ck_wire_get_number(cursor, CK_XATTR_NAME_MAX);
	ck_wire_get(cursor, xattr->name, size);
	xattr->name[size] = '\0';
	ck_wire_require(cursor, size && strlen(xattr->name) == size);
	xattr->value = ck_wire_get_string(cursor, CK_XATTR_VALUE_MAX);
	return !cursor->failed;
}

bool ck_xattrs_find(GBytes *xattrs, const char *name, struct ck_span *value)
{
	struct ck_wire cursor = {.rest = ck_span_of(xattrs)};

	for (struct ck_xattr xattr; ck_xattrs_next(&cursor, &xattr);) {
		if (g_str_equal(xattr.name, name)) {
			*value = xattr.value;
			return true;
		}
	}
	return false;
}

static void put_xattr(GByteArray *out, const char *name, struct ck_span value)
{
	ck_wire_put_string(out, ck_span_of_text(name));
	ck_wire_put_string(out, value);
}

bool ck_xattrs_set(GBytes **xattrs, const char *name, const struct ck_span *value, GError **error)
{
	if (!*name || strlen(name) > CK_XATTR_NAME_MAX)
		return ck_fail(error, ERANGE, "an attribute's name takes 1 to %d bytes",
			       CK_XATTR_NAME_MAX);
	if (value && value->size > CK_XATTR_VALUE_MAX)
		return ck_fail(error, E2BIG, "attribute %s is longer than %d bytes", name,
			       CK_XATTR_VALUE_MAX);

	g_autoptr(GByteArray) out = g_byte_array_new();
	struct ck_wire cursor = {.rest = ck_span_of(*xattrs)};
	for (struct ck_xattr xattr; ck_xattrs_next(&cursor, &xattr);) {
		int order = strcmp(xattr.name, name);

		if (order > 0 && value)
			put_xattr(out, name, *(const struct ck_span *)g_steal_pointer(&value));
		if (order != 0)
			put_xattr(out, xattr.name, xattr.value);
	}
	if (value)
		put_xattr(out, name, *value);
	if (out->len > CK_XATTRS_MAX)
		return ck_fail(error, ENOSPC, "one file's attributes take at most %zu KiB",
			       CK_XATTRS_MAX / CK_KIB);

	g_clear_pointer(xattrs, g_bytes_unref);
	*xattrs = out->len ? g_bytes_new(out->data, out->len) : NULL;
	return true;
}

bool ck_xattrs_are_valid(struct ck_span xattrs)
{
	struct ck_wire cursor = {.rest = xattrs};
	struct ck_xattr previous = {0};

	for (struct ck_xattr xattr; ck_xattrs_next(&cursor, &xattr); previous = xattr)
		ck_wire_require(&cursor, strcmp(previous.name, xattr.name) < 0);
	return !cursor.failed;
}
