/*
 * The one error convention: return false or NULL, and set a GError whose code is an errno.
 * Layers add context; only the top prints. Damage to stored data is EBADMSG.
 */
#pragma once
#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CK_ERROR (ck_error_quark())
GQuark ck_error_quark(void);

/* These evaluate to false, where the compiler can see it, so that a failure is one statement. */
#define ck_fail(error, code, ...) ck_false((g_set_error(error, CK_ERROR, code, __VA_ARGS__), 0))
#define ck_fail_errno(error, ...) ck_false((ck_set_errno_error(error, __VA_ARGS__), 0))
#define ck_fail_within(error, ...) ck_false((g_prefix_error(error, __VA_ARGS__), 0))
#define ck_fail_with(error, cause) ck_false((g_propagate_error(error, g_error_copy(cause)), 0))

static inline bool ck_false(int ignored)
{
	return false;
}

/* Sets "<message>: <strerror>", with errno as the code. */
void ck_set_errno_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline bool ck_error_is(const GError *error, int code)
{
	return g_error_matches(error, CK_ERROR, code);
}
