/* The checksums by which an S3 server refuses a damaged body, as the values of their headers. */
#pragma once
#include "core/util/error.h"

/* Every server checks this one, but it costs ten times the CPU of the other. */
char *ck_s3_md5(GBytes *body);
/* NULL if the CPU has no instruction for it. */
char *ck_s3_crc32c(GBytes *body);
