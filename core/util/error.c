#include "core/util/error.h"

GQuark ck_error_quark(void)
{
	return g_quark_from_static_string("ckptfs");
}

void ck_set_errno_error(GError **error, const char *format, ...)
{
	int code = errno;
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_set_error(error, CK_ERROR, code, "%s: %s", message, g_strerror(code));
}
