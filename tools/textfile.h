/* The small files that people write by hand. They may be pipes. */
#pragma once
#include "core/util/error.h"

GBytes *textfile_bytes(const char *path, GError **error);
/* Without the byte-order mark and line ends. */
char **textfile_lines(const char *path, GError **error);
