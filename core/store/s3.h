/* A store in a bucket of S3, or of any server that honours If-None-Match on PUT. */
#pragma once
#include "core/store/backend.h"
#include "core/store/url.h"

struct ck_backend *ck_s3_backend_new(const ck_url *url, const struct ck_store_options *options,
				     GError **error);
